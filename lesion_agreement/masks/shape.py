"""Measurements of a mask, in pixels."""

import cv2
import numpy as np

from lesion_agreement.masks.checks import Mask, as_mask


def longest_diameter(mask: Mask) -> float:
    """The greatest distance between the centres of two lesion pixels, of any parts; 0 for an empty mask."""
    outlines, _ = cv2.findContours(as_mask(mask).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return 0.0
    corners = cv2.convexHull(np.concatenate(outlines))  # [n, 1, 2]
    return float(np.linalg.norm(corners - corners.swapaxes(0, 1), axis=-1).max())


def tortuosity(mask: Mask) -> float:
    """The length of all outlines, holes included, over that of a taut string around each part.

    It is near 1 for any convex shape, whatever its size, and rises with detail. NaN without an outline.
    """
    pixels = as_mask(mask).view(np.uint8)
    outlines, nesting = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return np.nan
    parts = [line for line, parent in zip(outlines, nesting[0, :, 3], strict=True) if parent < 0]
    taut = sum(cv2.arcLength(cv2.convexHull(part), closed=True) for part in parts)
    return sum(cv2.arcLength(line, closed=True) for line in outlines) / taut if taut else np.nan
