"""How clearly a lesion stands out from the skin around it."""

from collections.abc import Sequence
from math import nan

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.checks import Mask, as_mask

SIDE = 128
_RING = np.ones((25, 25), np.uint8)  # about a tenth of the side all round


def lesion_contrast(image: NDArray[np.uint8], masks: Sequence[Mask]) -> float:
    """The CIELAB distance between the mean colours in any of the masks, and in a ring around them.

    The RGB image and the masks may have any sizes. NaN where there is no lesion, or no skin.
    """
    shrunk = [
        cv2.resize(as_mask(mask).astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        for mask in masks
    ]
    lesion = np.max(shrunk, axis=0) >= 0.5
    skin = (cv2.dilate(lesion.view(np.uint8), _RING) > 0) & ~lesion
    if not skin.any():
        return nan
    pixels = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    return float(np.linalg.norm(colours[lesion].mean(0) - colours[skin].mean(0)))
