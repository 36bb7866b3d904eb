"""Tells a folder's photographs from its masks, where only the photographs are wanted."""

from collections.abc import Sequence

from PIL import Image

from lesion_agreement.data.discovery.listing import JPEG_EXTENSIONS, File
from lesion_agreement.data.discovery.mask_files import read_mask_files
from lesion_agreement.errors import UserError

_MOST_COLOURS_OF_A_MASK = 256


def masks_among(pictures: Sequence[File]) -> set[str]:
    """The paths of the pictures that are masks, by their names and then by their pixels."""
    try:
        named = {row.mask: row.layout for row in read_mask_files(pictures) if row.mask}
    except UserError:  # the names leave open whose mask is which
        named = {file.path: "" for file in pictures if file.extension not in JPEG_EXTENSIONS}
    return {path for path, layout in named.items() if layout.startswith("ISIC") or not _is_photograph(path)}


def _is_photograph(path: str) -> bool:
    """Names can mislead: `arm_2.png` beside `arm.jpg` may be its mask, or a second photograph."""
    try:
        with Image.open(path) as file:
            return len(file.getbands()) >= 3 and file.getcolors(_MOST_COLOURS_OF_A_MASK) is None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
