"""Lining a mask up with its image, whatever their EXIF tags. All arrays follow the image's stored pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.conditioning import Mask

# To display stored pixels: swap the axes or not, then step through rows and columns in these directions.
_TO_DISPLAY = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
ORIENTATIONS = tuple(_TO_DISPLAY)
MAX_PIXELS = 150_000_000  # of an image or a mask
STRETCHED = "stretched"  # a frame: drawn on the displayed image, but scaled by the stored width and height


class Geometry(NamedTuple):
    """A file's size as stored, and its EXIF orientation (1 where it has none)."""

    width: int
    height: int
    orientation: int = 1

    def size_in(self, frame: str) -> tuple[int, int]:
        """Width and height in the frame "stored" or "displayed"."""
        swapped = frame == "displayed" and _TO_DISPLAY[self.orientation][0]
        return (self.height, self.width) if swapped else (self.width, self.height)


def to_displayed(pixels: NDArray, orientation: int) -> NDArray:
    """A view of stored [H, W, ...] pixels as a viewer shows them."""
    swap, rows, columns = _TO_DISPLAY[orientation]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::rows, ::columns]


def to_stored(pixels: NDArray, orientation: int) -> NDArray:
    """The inverse of `to_displayed`."""
    swap, rows, columns = _TO_DISPLAY[orientation]
    pixels = pixels[::rows, ::columns]
    return pixels.swapaxes(0, 1) if swap else pixels


def must_turn(
    mask: Geometry, image: Geometry, frame: str, fallback: str | None, key: str = "data.mask_orientation"
) -> bool:
    """Whether the mask lines up with its image only once both are displayed.

    `frame` decides where it is known, then the shapes, then `fallback`, the value of `key`. A ValueError
    gives the cause where nothing decides, or the shapes do not fit.
    """
    tagged = mask.orientation != image.orientation
    frames = ["stored"] if not tagged else [frame] if frame else ["stored", "displayed"]
    equal = [each for each in frames if mask.size_in(each) == image.size_in(each)]
    fitting = equal or [each for each in frames if _same_shape(mask.size_in(each), image.size_in(each))]
    tags = f"its image has EXIF orientation {image.orientation}"
    if mask.orientation != 1:
        tags += f" and the mask {mask.orientation}"
    if not fitting:
        hint = f" ({tags}, and the mask should follow the {frame} pixels)" if tagged and frame else ""
        raise ValueError(
            f"is {mask.width}x{mask.height}, another shape than its image of "
            f"{image.width}x{image.height}{hint}"
        )
    if len(fitting) > 1 and not fallback:
        raise ValueError(
            f"{tags}, and the shapes do not tell whether the mask follows the tag; set "
            f"{key}=displayed if it was drawn on the image as viewers show it, else =stored"
        )
    return (fallback if len(fitting) > 1 else fitting[0]) == "displayed"


def turn(mask: Mask, own_orientation: int, image_orientation: int) -> Mask:
    """Move a mask that fits the displayed image onto the image's stored pixels."""
    return np.ascontiguousarray(to_stored(to_displayed(mask, own_orientation), image_orientation))


def _same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Whether one size is the other scaled, but for a pixel of rounding on the smaller."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
