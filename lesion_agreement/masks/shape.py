"""Measurements of a mask, in pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from lesion_agreement.masks.checks import Mask, as_mask

_SPECK = 0.05  # a part with less than this share of the largest part's area is no lesion


class Lesion(NamedTuple):
    """One connected part of a mask, and the box around it."""

    area_px: int
    longest_diameter_px: float
    left: int
    top: int
    width: int
    height: int


def find_lesions(mask: Mask) -> list[Lesion]:
    """Measure each connected part, the largest first. Specks, under 5% of its area, are left out.

    An island within a part's hole counts with that part.
    """
    pixels, parts = as_mask(mask).view(np.uint8), []
    for outline in cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = box = cv2.boundingRect(outline)
        filled = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], (1,), offset=(-left, -top))
        area = cv2.countNonZero(cv2.bitwise_and(filled, pixels[top : top + height, left : left + width]))
        parts.append(Lesion(area, round(_span(outline), 2), *box))
    parts.sort(reverse=True)
    return [part for part in parts if part.area_px >= _SPECK * parts[0].area_px]


def longest_diameter(mask: Mask) -> float:
    """The greatest distance between the centres of two lesion pixels, of any parts; 0 for an empty mask."""
    outlines, _ = cv2.findContours(as_mask(mask).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return _span(np.concatenate(outlines)) if outlines else 0.0


def _span(points: np.ndarray) -> float:
    corners = cv2.convexHull(points)  # [n, 1, 2]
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
