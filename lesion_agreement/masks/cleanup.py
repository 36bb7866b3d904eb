"""Tidying a predicted mask. Lesion pixels that touch at a corner are connected; skin pixels are not."""

import cv2
import numpy as np

from lesion_agreement.masks.checks import Mask, as_mask

_OUTSIDE = 2


def fill_holes(mask: Mask) -> Mask:
    """Add the skin that has no path to the edge of a mask."""
    framed = np.pad(as_mask(mask), 1).view(np.uint8)
    cv2.floodFill(framed, None, (0, 0), (_OUTSIDE,))
    return framed[1:-1, 1:-1] != _OUTSIDE


def largest_component(mask: Mask) -> Mask:
    """Keep the connected part with the most pixels. An empty mask stays empty."""
    mask = as_mask(mask)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    if count <= 2:  # label 0 is the skin
        return mask
    return np.equal(labels, 1 + statistics[1:, cv2.CC_STAT_AREA].argmax())
