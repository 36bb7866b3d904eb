"""What counts as a mask."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Mask = NDArray[np.bool_]


def as_mask(pixels: ArrayLike) -> Mask:
    """A boolean [H, W] array as it is, and one of 0/1 or 0/255 as booleans. Others raise ValueError."""
    array = np.asarray(pixels)
    if array.ndim != 2 or not array.size:
        raise ValueError(f"A mask has the shape [height, width], not {array.shape}. Give one channel of one.")
    if array.dtype == bool:
        return array
    mask = array != 0
    if not any(np.array_equal(array == lesion, mask) for lesion in (255, 1)):
        raise ValueError(
            f"A mask holds booleans, 0 and 1, or 0 and 255, not {np.unique(array)[:6].tolist()}. "
            "Say which pixels are lesion, as in `array > 0.5` or `array == label`."
        )
    return mask


def as_masks(*several: ArrayLike) -> list[Mask]:
    """As `as_mask`, for one or more masks that must have one shape."""
    masks = [as_mask(pixels) for pixels in several]
    if len(shapes := {mask.shape for mask in masks}) != 1:
        raise ValueError(f"Give masks of one shape, not of {sorted(shapes)}. `resize_mask` changes a shape.")
    return masks
