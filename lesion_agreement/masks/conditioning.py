"""Conditionings: ways to remove annotator-specific detail from a mask."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import cv2
import numpy as np

from lesion_agreement.masks.checks import Mask, as_mask

Conditioning = Literal[
    "none", "opening", "convex_hull", "closing", "hull_only", "closing_convex_hull", "bounding_box"
]
PAPER_CONDITIONINGS: tuple[Conditioning, ...] = ("none", "opening", "convex_hull")

_SQUARE = np.ones((5, 5), np.uint8)
_SIDES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.int32)


def _morphology(operation: int, mask: Mask) -> Mask:
    return cv2.morphologyEx(mask.astype(np.uint8), operation, _SQUARE).astype(bool)


def _hull(mask: Mask) -> Mask:
    """scikit-image's hull, in integers: the pixel centres within that of the midpoints of all pixel sides."""
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    midpoints = 2 * cv2.convexHull(np.concatenate(outlines)) + _SIDES  # in half pixels
    x, y = cv2.convexHull(midpoints.reshape(-1, 2))[:, 0].T.astype(np.int64)
    across, down = np.roll(x, -1) - x, np.roll(y, -1) - y
    top, bottom = (y.min() + 1) // 2, y.max() // 2 + 1
    # Each edge allows, in each row, the columns with 2 * down * column <= limit.
    limits = across * (2 * np.arange(top, bottom)[:, None] - y) + down * x
    first = -(limits[:, down < 0] // (-2 * down[down < 0])).min(axis=1, keepdims=True)
    last = (limits[:, down > 0] // (2 * down[down > 0])).min(axis=1, keepdims=True)
    hull, columns = np.zeros(mask.shape, bool), np.arange(mask.shape[1])
    hull[top:bottom] = (first <= columns) & (columns <= last)
    return hull


def _bounding_box(mask: Mask) -> Mask:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    box = np.zeros_like(mask)
    box[top : top + height, left : left + width] = True
    return box


_opening, _closing = partial(_morphology, cv2.MORPH_OPEN), partial(_morphology, cv2.MORPH_CLOSE)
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
    """Condition a mask, pixel for pixel as scikit-image does with a 5x5 square.

    An empty mask stays empty, and so does one that the opening erases.
    """
    mask = as_mask(mask)
    for step in _STEPS[conditioning]:
        if mask.any():
            mask = step(mask)
    return mask
