"""Makes a dermoscopic image look like a phone's photograph: a small lesion on much uneven skin."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lesion_agreement.augmentation.warps import GREY, Pixels

_SHARE = 0.007, 0.15  # of the frame, that the lesion covers
_CONTRASTS = 1, 1, 1, -0.7  # a scaly lesion is lighter than its skin
_BLOTCHES = (1, 0.2), (3, 0.2), (8, 0.1), (24, 0.08), (64, 0.08)  # how many fit a side, and their most depth
_MELANIN, _BLOOD = np.array([0.4, 1, 1.4]), np.array([0.15, 1, 0.8])  # how each dims red, green and blue


def from_afar(image: Pixels, mask: Pixels, generator: Generator) -> tuple[Pixels, Pixels]:
    """Shrink a square image with its masks, and continue its skin by mirror images that lack the lesion."""
    size = len(image)
    lesion: NDArray = np.asarray(np.atleast_3d(mask).any(2), np.float32)
    share = np.exp(generator.uniform(*np.log(_SHARE)))
    side = round(size * np.clip(np.sqrt(share / max(lesion.mean(), 1e-6)), 0.2, 1))
    top, left = (generator.beta(4, 4, 2) * (size - side)).astype(int)
    margins = [(top, size - side - top), (left, size - side - left), (0, 0)]

    small, lesion = (cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in (image, lesion))
    hidden = np.minimum(4 * cv2.GaussianBlur(lesion, (0, 0), side / 24), 1)[..., None]
    beside = hidden[..., 0] * (lesion == 0) + 1e-6  # further out, a dermatoscope's frame may be black
    skin = np.tensordot(beside / beside.sum(), small)
    contrast = generator.choice(_CONTRASTS)
    small = np.clip(small + (contrast - 1) * ((small - skin) @ GREY)[..., None], 0, 255)
    view = np.pad(small + hidden * (skin - small), margins, "symmetric")
    view[top : top + side, left : left + side] = small

    depth = _blotches(size, generator) + generator.uniform(0, 0.4) * _MELANIN
    if generator.random() < 0.5:
        depth += _redness(np.pad(lesion, margins[:2]), generator)[..., None] * _BLOOD
    kept = ((np.arange(side) + 0.5) * size / side).astype(int)
    pixels = np.clip(view * np.exp(-depth), 0, 255).astype(np.uint8)
    return pixels, np.pad(mask[kept][:, kept], margins[: mask.ndim])


def _blotches(size: int, generator: Generator) -> NDArray:
    """Shadows, spots and grain, as on sun-damaged skin. They dim red least."""
    depth = np.zeros((size, size, 3))
    for count, most in _BLOTCHES:
        spots = generator.normal(0, generator.uniform(0, most), (count, count, 1))
        colour = [generator.uniform(0.2, 1), 1, 1]
        depth += cv2.resize(spots * colour, (size, size), interpolation=cv2.INTER_CUBIC)
    return depth


def _redness(lesion: NDArray, generator: Generator) -> NDArray:
    """Inflamed skin, which surrounds the lesion unevenly and is no part of it."""
    radius = np.sqrt(max(lesion.sum(), 1) / np.pi)
    halo = cv2.GaussianBlur(lesion, (0, 0), radius * generator.uniform(0.4, 1.2))
    unevenness = cv2.resize(generator.uniform(0.4, 1.6, (8, 8)), lesion.shape, interpolation=cv2.INTER_CUBIC)
    return generator.uniform(0.1, 0.45) * np.minimum(3 * unevenness * halo / max(halo.max(), 1e-6), 1)
