"""Lists that name files without saying where they are, as those of *Less is More* do."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.listing import PICTURE_EXTENSIONS, File, file_name, id_of, match_key, path_parts
from lesion_agreement.ingest.names import frame_of, split_in
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.rows import Row
from lesion_agreement.io.tables import read_text

logger = logging.getLogger(__name__)

# A path ends at its extension, not at the first space: PH2's folder is `PH2 Dataset images`.
_PATH = re.compile(rf"(\S.*?\.(?:{'|'.join(sorted(PICTURE_EXTENSIONS))}))(?:[\s,;\"]+|$)", re.I)


def paths_in(line: str) -> list[str]:
    return [path.lstrip('"') for path in _PATH.findall(line)]


def _lines(path: Path) -> dict[int, str]:
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return {number: line for number, line in lines if line and not line.startswith("#")}


def is_list(path: Path) -> bool:
    """Whether a text file has an image and its masks on each line."""
    return path.suffix.lower() == ".txt" and len(paths_in(next(iter(_lines(path).values()), "")[:2000])) > 1


def read_list(path: Path) -> list[Row]:
    """A row for each mask, with its paths as written. The list's name gives the split."""
    rows = []
    for number, line in _lines(path).items():
        image, *masks = paths_in(line) or [""]
        if not masks or _PATH.sub("", line).strip():
            raise UserError(
                f"{path}, line {number}: expected an image's path and then its masks' paths, but found "
                f"{line[:200]!r}. To select images by id, give the file as selection.ids."
            )
        rows += [Row(id_of(image), image, mask, frame=frame_of(file_name(mask))) for mask in masks]
    for row in rows:
        row.root = row.mask_root = str(path)
        row.layout, row.split, row.is_split_stated = "list", split_in(path.stem), True
    if not rows:
        raise UserError(f"{path} lists no masks.")
    return rows


def locate(listed: list[Row], pictures: Sequence[File], own_rows: Callable[[], list[Row]]) -> list[Row]:
    """Finds the files of one list's rows by name. A file that is missing keeps a path that is too.

    `own_rows` reads the folders by their own layout, for when they hold other masks of the same images.
    """
    index, source = PictureIndex(pictures), listed[0].root

    def find(written: str) -> str:
        file = index.find(written, source)
        return file.path if file else written if written.startswith("/") and Path(written).is_file() else ""

    def missing(written: str) -> str:
        return f"{pictures[0].root if pictures else Path(source).parent}/{'/'.join(path_parts(written)[-2:])}"

    images, masks = [find(row.image) for row in listed], [find(row.mask) for row in listed]
    if not any(images):
        raise UserError(
            f"None of the images in {source}, such as {file_name(listed[0].image)}, is in the data folder. "
            f"Give the folder together with the list: 'data.root=[FOLDER,{file_name(source)}]'."
        )
    # With equal names, a missing mask would be found in its image.
    masks = ["" if mask == image else mask for image, mask in zip(images, masks, strict=True)]
    for row, image, mask in zip(listed, images, masks, strict=True):
        row.image, row.mask = image or missing(row.image), mask or (row.mask and missing(row.mask))
    if any(masks) or listed[0].layout != "list":
        return listed
    logger.warning("None of the masks in %s is there: taking the folder's own masks of its images", source)
    splits = {match_key(row.image_id): row.split for row in listed}
    return [row for row, image in zip(listed, images, strict=True) if not image] + [
        replace(row, split=splits[match_key(row.image_id)], root=source, is_split_stated=True)
        for row in own_rows()
        if match_key(row.image_id) in splits
    ]
