"""Measurements of a mask, in pixels."""

import cv2
import numpy as np

from lesion_agreement.masks.conditioning import Mask


def longest_diameter(mask: Mask) -> float:
    """The greatest distance between the centres of two lesion pixels, of any parts; 0 for an empty mask."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return 0.0
    corners = cv2.convexHull(np.concatenate(outlines))  # [n, 1, 2]
    return float(np.linalg.norm(corners - corners.swapaxes(0, 1), axis=-1).max())
