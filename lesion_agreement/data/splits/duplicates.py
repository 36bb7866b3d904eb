"""Near-duplicate images: renamed, rescaled or recompressed copies.

Dermoscopy images share their broad shape, a dark blob on pale skin, so that shape only proposes
pairs, and the finer pattern decides. `benchmarks/duplicates.py` measures both kinds of error.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Pairs = NDArray[np.intp]

# When two images are copies. Brightness is in grey levels of 255.
_MAX_LAYOUT_DISTANCE = 2.5  # root mean square, over the 4x4 lowest frequencies
_MAX_LAYOUT_SHARE = 0.2  # the same distance as a share of the contrast, which binds for faint images
_MIN_CORRELATION = 0.92  # of the gradients
_MAX_LOCAL_DIFFERENCE = 24  # tells small lesions apart where a rim or a sticker dominates both images
_MIN_DETAIL = 4  # below it an image is flat, and shows nothing to be recognised by

# The index. Two layouts at the greatest distance allowed share a cell in about one grid of 15.
_GRIDS = 96
_CELL = 1.6  # in units of that distance
_NEIGHBORS = 32  # compared within a cell, so that a crowd of copies takes linear time

_CHUNK = 1024


def _cosine_basis() -> Floats:
    """The 16 lowest of 32 frequencies, scaled so that a spectrum's norm is a root mean square."""
    basis = np.cos(np.outer(np.arange(16), np.arange(32) + 0.5) * np.pi / 32) / 32
    basis[1:] *= np.sqrt(2)
    return basis.astype(np.float32)


_BASIS = _cosine_basis()
_FREQUENCY = np.hypot(*np.indices((16, 16), dtype=np.float32))
_GRADIENT_WEIGHT = np.where(_FREQUENCY < 16, _FREQUENCY, 0)


def near_duplicates(thumbnails: NDArray[np.uint8]) -> Pairs:
    """The sorted [k, 2] index pairs, i < j, of [n, 32, 32, 3] RGB thumbnails that are copies.

    Whether a pair is listed depends on its two images alone, except in a crowd of more than 33
    that are all but equal: that one is linked by a chain of pairs, not by every pair.
    Flat images are copies of nothing.
    """
    spectra = np.empty((len(thumbnails), 16, 16), np.float32)
    has_detail = np.empty(len(thumbnails), bool)
    for chunk in _chunks(len(thumbnails)):
        grey = cv2.cvtColor(thumbnails[chunk].reshape(-1, 32, 3), cv2.COLOR_RGB2GRAY).reshape(-1, 32, 32)
        spectra[chunk] = _BASIS @ grey.astype(np.float32) @ _BASIS.T
        has_detail[chunk] = np.linalg.norm(_gradients(spectra[chunk]), axis=1) >= _MIN_DETAIL

    rows = np.flatnonzero(has_detail)
    pairs = rows[_close_pairs(_layouts(spectra[rows, :4, :4]))]
    same = np.empty(len(pairs), bool)
    for chunk in _chunks(len(pairs)):
        same[chunk] = _same_pattern(spectra[pairs[chunk, 0]], spectra[pairs[chunk, 1]])
    return np.unique(np.sort(pairs[same], axis=1), axis=0)


def _chunks(length: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, length, _CHUNK))


def _gradients(spectra: Floats) -> Floats:
    return (spectra * _GRADIENT_WEIGHT).reshape(len(spectra), -1)


def _layouts(low_frequencies: Floats) -> Floats:
    """[n, 16] points that lie within 1 of each other for copies. The first coordinate is the brightness."""
    brightness, shape = np.split(low_frequencies.reshape(-1, 16), [1], axis=1)
    contrast = np.linalg.norm(shape, axis=1, keepdims=True)
    tolerance = np.clip(_MAX_LAYOUT_SHARE * contrast, 1e-3, _MAX_LAYOUT_DISTANCE)
    return np.hstack([brightness / _MAX_LAYOUT_DISTANCE, shape / tolerance])


def _close_pairs(points: Floats) -> Pairs:
    """Pairs of points within 1 of each other that share a cell in one of many shifted grids.

    A k-d tree would be exact, but in 16 dimensions its time grows almost with the square.
    """
    n = len(points)
    # An order by content keeps the chains through a crowd the same in every grid, and for any file order.
    by_content = np.lexsort(points.T[::-1])
    points = points[by_content]
    rng = np.random.RandomState(0)  # unlike Generator, its stream is frozen; splits depend on it
    cell_hash = rng.randint(2**62, size=16, dtype=np.int64)
    found = np.empty(0, np.int64)  # first * n + second
    for shift in rng.random_sample((_GRIDS, 16)).astype(np.float32):
        first, second = _cell_mates(np.floor(points / _CELL + shift).astype(np.int64) @ cell_hash).T
        new = ~np.isin(first * n + second, found, assume_unique=True)
        first, second = first[new], second[new]
        close = np.linalg.norm(points[first] - points[second], axis=1) <= 1
        found = np.concatenate([found, first[close] * n + second[close]])
    return by_content[np.column_stack(np.divmod(found, n))]


def _cell_mates(cells: NDArray[np.int64]) -> Pairs:
    """Each position with the next few that have the same cell."""
    # With the position in its low bits, a plain sort is stable, and many times faster than a stable argsort.
    bits = len(cells).bit_length()
    keys = np.sort(cells >> bits << bits | np.arange(len(cells)))
    cells, order = keys >> bits, keys & (2**bits - 1)
    mates = []
    starts = np.arange(len(cells))
    for gap in range(1, _NEIGHBORS + 1):
        starts = starts[starts + gap < len(cells)]
        starts = starts[cells[starts] == cells[starts + gap]]
        mates.append(np.column_stack([order[starts], order[starts + gap]]))
        if not len(starts):
            break
    return np.concatenate(mates)


def _same_pattern(first: Floats, second: Floats) -> NDArray[np.bool_]:
    one, other = _gradients(first), _gradients(second)
    correlation = np.vecdot(one, other) / np.sqrt(np.vecdot(one, one) * np.vecdot(other, other))
    difference = 32**2 * _BASIS.T @ (first - second) @ _BASIS
    return (correlation >= _MIN_CORRELATION) & (np.abs(difference).max(axis=(1, 2)) <= _MAX_LOCAL_DIFFERENCE)
