"""Conditionings: ways to remove annotator-specific detail from a mask."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Conditioning = Literal[
    "none", "opening", "convex_hull", "closing", "hull_only", "closing_convex_hull", "bounding_box"
]

_SQUARE = np.ones((5, 5), np.uint8)


def _opening(mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, _SQUARE).astype(bool)


def _closing(mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, _SQUARE).astype(bool)


def _hull(mask: Mask) -> Mask:
    # OpenCV's hull is another polygon. The import is late because cached runs never need it.
    from skimage.morphology import convex_hull_image

    return convex_hull_image(mask)


def _bounding_box(mask: Mask) -> Mask:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    box = np.zeros_like(mask)
    box[top : top + height, left : left + width] = True
    return box


_STEPS: dict[Conditioning, tuple[Callable[[Mask], Mask], ...]] = {
    "none": (),
    "opening": (_opening,),
    "convex_hull": (_opening, _hull),
    "closing": (_closing,),
    "hull_only": (_hull,),
    "closing_convex_hull": (_closing, _hull),
    "bounding_box": (_bounding_box,),
}


def condition(mask: Mask, conditioning: Conditioning) -> Mask:
    """Condition a boolean [H, W] mask, pixel for pixel as scikit-image does with a 5x5 square.

    An empty mask stays empty, and so does one that the opening erases.
    """
    for step in _STEPS[conditioning]:
        if mask.any():
            mask = step(mask)
    return mask
