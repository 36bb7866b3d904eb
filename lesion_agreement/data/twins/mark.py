"""The mark in a twin's metadata, which goes with the file when it is renamed or leaves its manifest."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from lesion_agreement.data.cache.store import Record, Store
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.atomic import replacing
from lesion_agreement.pixels.reading import opened

MARK = "Synthetic lesion, drawn by a generator of lesion_agreement. Not a photograph."


def write_twin(path: Path, pixels: NDArray[np.uint8], facts: Mapping[str, str]) -> None:
    """A PNG with the mark as its description, and in EXIF, which many converters carry into a JPEG."""
    texts, exif = PngInfo(), Image.Exif()
    for name, text in {"Description": MARK, "synthetic": "true", **facts}.items():
        texts.add_text(name, text)
    exif[ExifTags.Base.ImageDescription] = MARK
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, "PNG", pnginfo=texts, exif=exif, compress_level=1)


def is_marked(path: str | Path) -> bool:
    """Reads only the header. Raises BadFile."""
    with opened(path) as file:
        return MARK in str([file.info, dict(getattr(file, "tag_v2", {}))])  # a TIFF keeps its tags apart


def refuse_marked(paths: Sequence[str], digests: Sequence[str], cache_dir: Path) -> None:
    """Stop if any of these images, given as real data, is a twin."""
    store = Store(cache_dir, "twin-marks", (("marked", "?"),))
    found = store.fetch(digests, lambda at: Record((is_marked(paths[at]),)), "Looking for synthetic images")
    if twins := [path for path, marked in zip(paths, found.facts["marked"], strict=True) if marked]:
        raise UserError(
            f"{len(twins)} images are marked as synthetic twins, which must stay out of validation and test "
            f"data: {some_of(twins, 3)}. Move them out of the data. To train on them, give the folder that "
            "synthesize wrote as data.synthetic=DIR."
        )
