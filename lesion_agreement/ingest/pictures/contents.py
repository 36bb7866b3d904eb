"""What a picture's pixels say where its name leaves its role open. A bad file is left to the check."""

from PIL import Image

from lesion_agreement.io.problems import BadFile
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.reading import opened, read_mask_file

_MOST_COLOURS_OF_A_MASK = 256
_SIDE = 128


def is_photograph(path: str) -> bool:
    try:
        with opened(path) as file:
            return Image.getmodebands(file.mode) >= 3 and file.getcolors(_MOST_COLOURS_OF_A_MASK) is None
    except BadFile:
        return False


def small_mask(path: str) -> Mask | None:
    """None for what cannot be read as a mask."""
    try:
        return resize_mask(read_mask_file(path)[0], _SIDE, _SIDE)
    except (BadFile, ValueError):
        return None
