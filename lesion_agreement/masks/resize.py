"""A binary mask at another size, from a mask or from logits."""

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.checks import Mask, as_mask


def resize_mask(mask: Mask, height: int, width: int) -> Mask:
    """Resize a mask: a new pixel is lesion where lesion covers at least half of it.

    The areas are exact, so the result does not depend on rounding, and turning or mirroring the mask
    first gives the same as doing so afterwards.
    """
    mask = as_mask(mask)
    if mask.shape == (height, width):
        return mask
    # The lesion above and to the left of any point is its integral image, interpolated. Only its box counts.
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    left, top, across, down = cv2.boundingRect(pixels)
    box = pixels[top : top + down + 1, left : left + across + 1]
    covered = cv2.integral(np.minimum(box, 1))  # Pillow stores True as 255
    for new, old, start in zip((height, width), mask.shape, (top, left), strict=True):
        last = len(covered) - 1  # in these units an old pixel is `new` long, and a new pixel `old`
        whole, part = np.divmod((np.arange(new + 1) * old - start * new).clip(0, last * new), new)
        before, after = covered[whole].T, covered[np.minimum(whole + 1, last)].T
        covered = np.diff(before * (new - part) + after * part)
    return np.ascontiguousarray(2 * covered >= mask.size)


def positive_part(logits: NDArray[np.float32], height: int, width: int) -> Mask:
    """Resize logits bilinearly and cut them at 0."""
    return cv2.resize(logits, (width, height)) > 0
