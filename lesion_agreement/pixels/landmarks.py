"""A picture's distinctive points, and whether two pictures show the same skin once those are lined up."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard

SIDE = 200  # a larger picture is reduced to this first
_MOST_PIXELS = 30_000  # so that a square picture takes no longer than one of 4:3
_POINTS = 256

# A point's `place` is x + iy in pixels, and its `spot` the same in shares of the width and height.
# Its `frame` has its size and direction. Unused points are zeros.
POINT = np.dtype([("place", "c8"), ("spot", "c8"), ("frame", "c8"), ("code", "<u8", 4)])
# `grey` holds the picture at half its size, in the top left corner.
LANDMARKS = np.dtype([("points", POINT, _POINTS), ("grey", "u1", (SIDE // 2,) * 2), ("shape", "<i4", 2)])

_RECURRING = 48  # two codes within this many bits show the same thing
_MATCHES_TRIED = 32
_BY_CHANCE, _PLENTY = 3, 16  # matches that line up; only those between the two count as evidence
_LEAST_EVIDENCE = 1.5  # matches times correlation
_LEAST_OVERLAP = 500  # pixels of `grey`
_MOST_ZOOM, _MOST_STRETCH = 4, 1.6


def landmarks_of(pixels: NDArray[np.uint8]) -> NDArray[np.void]:
    """The LANDMARKS of an RGB picture whose sides are at most SIDE."""
    grey = cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)
    if (scale := np.sqrt(_MOST_PIXELS / grey.size)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    places, frames, descriptors = _sift(grey)
    points = np.zeros(len(places), POINT)
    points["place"], points["frame"] = places, frames
    points["spot"] = places.real / grey.shape[1] + 1j * places.imag / grey.shape[0]
    bits = [(half - mean) @ axes > 0 for half, (mean, axes) in zip(descriptors, _whitening(), strict=True)]
    points["code"] = np.packbits(np.hstack(bits), axis=1).view("<u8")
    # A point that recurs within its picture, such as a ruler's tick, would match every other ruler.
    alike = code_distances(points["code"][:, None], points["code"]).min(axis=0) <= _RECURRING
    ones, others = np.divmod(np.flatnonzero(alike), len(points))
    points = np.delete(points, ones[np.abs(places[ones] - places[others]) > 3])
    landmarks = np.zeros((), LANDMARKS)
    landmarks["points"][: len(points)] = points
    height, width = landmarks["shape"] = (np.array(grey.shape) + 1) // 2
    landmarks["grey"][:height, :width] = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
    return landmarks


def code_distances(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.int16]:
    """[2, ...]: in how many of their 256 bits codes [..., 4] differ, as they are and with one mirrored."""
    words = [np.bitwise_count(first[..., at] ^ second[..., at]).astype(np.int16) for at in range(4)]
    even, odd = words[0] + words[1], words[2] + words[3]
    return np.stack([even + odd, even + 128 - odd])


def stand_still(first: NDArray[np.void], second: NDArray[np.void]) -> NDArray[np.bool_]:
    """Whether POINTs lie at one spot of their pictures, as dust on a lens, a frame or a logo does.

    Such points prove nothing. A copy in which nothing has moved is left to the perceptual hash.
    """
    return np.abs(first["spot"] - second["spot"]) < 0.008


def show_same_skin(first: np.void, second: np.void, mirrored: bool) -> bool:
    """Whether one affine motion lines up several points of two LANDMARKS, and the skin between them.

    Rulers and dust give points that line up too, but the rest of those pictures does not.
    """
    ours, theirs = (each["points"][each["points"]["frame"] != 0] for each in (first, second))
    distances = code_distances(ours["code"][:, None], theirs["code"])[int(mirrored)]
    nearest = distances.argmin(axis=1)
    mutual = distances.argmin(axis=0)[nearest] == np.arange(len(ours))
    matched = np.flatnonzero(mutual & ~stand_still(ours, theirs[nearest]))
    best = matched[np.argsort(distances[matched, nearest[matched]], kind="stable")[:_MATCHES_TRIED]]
    # SIFT gives a point with two directions twice.
    starts, distinct = np.unique(ours["place"][best], return_index=True)
    ends = theirs["place"][nearest[best[distinct]]]
    if len(starts) <= _BY_CHANCE:
        return False
    motion, fitting = cv2.estimateAffine2D(_xy(starts), _xy(ends), maxIters=300)
    if motion is None or fitting.sum() <= _BY_CHANCE + _LEAST_EVIDENCE:
        return False
    correlation = _correlation(_grey(first), _grey(second), motion * [1, 1, 0.5])
    return (min(int(fitting.sum()), _PLENTY) - _BY_CHANCE) * correlation >= _LEAST_EVIDENCE


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32], motion: NDArray) -> float:
    """How alike the fine pattern of two pictures is where `motion` lays the first on the second."""
    most, least = np.linalg.svd(motion[:, :2], compute_uv=False)
    zoom = np.sqrt(most * least)
    if not (1 / _MOST_ZOOM < zoom < _MOST_ZOOM and most < _MOST_STRETCH * least):
        return 0
    if zoom > 1:  # they are compared at the coarser scale
        first, second, motion, zoom = second, first, cv2.invertAffineTransform(motion), 1 / zoom
    size = second.shape[::-1]
    overlap = cv2.warpAffine(np.ones_like(first), motion, size) == 1
    if overlap.sum() < _LEAST_OVERLAP:
        return 0
    moved = cv2.warpAffine(_blurred(first, 0.3 / zoom), motion, size, borderMode=cv2.BORDER_REPLICATE)
    ours, theirs = _pattern(moved)[overlap], _pattern(second)[overlap]
    return float((ours * theirs).sum() / np.sqrt((ours**2).sum() * (theirs**2).sum() + 1))


def _pattern(grey: NDArray) -> NDArray[np.float32]:
    """Fine detail at an even contrast. Hard edges count less, since rulers and round frames share them."""
    detail = _blurred(grey, 0.5) - _blurred(grey, 1.2)
    contrast = _blurred(np.abs(detail), 2)
    return detail / (0.3 + contrast + contrast**2 / 4)


def _sift(grey: NDArray) -> tuple[NDArray[np.complex128], NDArray[np.complex128], NDArray]:
    """Places, frames and descriptors [2, n, 64]: the part that mirroring keeps, and the part it negates."""
    finder = cv2.SIFT.create(_POINTS, nOctaveLayers=4, contrastThreshold=0.004, edgeThreshold=20)
    found, histograms = finder.detectAndCompute(grey, None)
    x, y, size, angle = np.array([(*each.pt, each.size, each.angle) for each in found]).reshape(-1, 4).T
    # Points that reach over the picture's edge look alike in all pictures.
    margin = np.min([x, y, grey.shape[1] - x, grey.shape[0] - y], axis=0)
    kept = np.flatnonzero(margin > 2 * size)[:_POINTS]
    cells = (histograms[kept] if found else np.zeros(0)).astype(float).reshape(-1, 4, 4, 8)
    cells = np.sqrt(cells / cells.sum(axis=(1, 2, 3), keepdims=True))
    upper, lower = cells[:, :2].reshape(-1, 64), cells[:, :1:-1, :, -np.arange(8)].reshape(-1, 64)
    frames = size * np.exp(1j * np.radians(angle))
    return (x + 1j * y)[kept], frames[kept], np.stack([upper + lower, upper - lower])


@cache
def _whitening() -> list[tuple[NDArray, NDArray]]:
    """For each part of a descriptor, its mean and 128 axes along which it varies about independently.

    They come from smooth noise and not from the data, so that a picture's codes depend on nothing else.
    """
    random = np.random.RandomState(0)  # unlike Generator, its stream is frozen; splits depend on it
    samples = []
    for layers in random.standard_normal((24, 5, 150, 200)).astype(np.float32):
        widths = zip(layers, (0.7, 1.5, 3, 6, 12), strict=True)
        noise = np.sum([_blurred(layer, width) * width**2.3 for layer, width in widths], axis=0)
        samples.append(_sift((255 * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8))[2])
    even, odd = np.concatenate(samples, axis=1)
    parts = []
    for sample, mean in (even, even.mean(axis=0)), (odd, np.zeros(64)):
        variances, directions = np.linalg.eigh((sample - mean).T @ (sample - mean))
        white = directions / np.sqrt(variances + np.median(variances) / 2) @ directions.T
        parts.append((mean, np.hstack([white @ hadamard(64), white])))
    return parts


def _blurred(grey: NDArray, width: float) -> NDArray:
    return cv2.GaussianBlur(grey, (0, 0), width)


def _grey(landmarks: np.void) -> NDArray[np.float32]:
    height, width = landmarks["shape"]
    return landmarks["grey"][:height, :width].astype(np.float32)


def _xy(places: NDArray[np.complex64]) -> NDArray[np.float32]:
    return np.column_stack([places.real, places.imag])
