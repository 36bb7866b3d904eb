"""Lists that name files without saying where they are: the paper's, and IMA++'s `seg_metadata.csv`."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest import names
from lesion_agreement.ingest.layouts import OTHER_PICTURES
from lesion_agreement.ingest.listing import (
    PICTURE_EXTENSIONS,
    File,
    file_name,
    id_of,
    match_key,
    path_parts,
)
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.rows import Row
from lesion_agreement.io.tables import peek_columns, peek_text, read_rows, read_text

logger = logging.getLogger(__name__)

IMA_COLUMNS = {"img_filename", "seg_filename"}
_STATED = frozenset({"split", "levels"})
# A path ends at its extension, not at the first space: PH2's folder is `PH2 Dataset images`.
_PATH = re.compile(rf"(\S.*?\.(?:{'|'.join(sorted(PICTURE_EXTENSIONS))}))(?:[\s,;\"]+|$)", re.I)


def paths_in(line: str) -> list[str]:
    return [path.lstrip('"') for path in _PATH.findall(line)]


def is_list(path: Path) -> bool:
    """The paper's lists have an image and its masks on each line."""
    if path.suffix.lower() != ".txt":
        return peek_columns(path, IMA_COLUMNS) == IMA_COLUMNS
    lines = (line for line in peek_text(path).splitlines() if line.strip() and not line.startswith("#"))
    return len(paths_in(next(lines, ""))) > 1


def read_list(path: Path) -> list[Row]:
    return _read_ima_table(path) if peek_columns(path, IMA_COLUMNS) == IMA_COLUMNS else _read_paper_list(path)


def _read_paper_list(path: Path) -> list[Row]:
    """A line is an image and then its masks. The list's name gives the split."""
    rows = []
    split = names.split_in(path.stem)
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        paths = paths_in(line)
        if len(paths) < 2 or _PATH.sub("", line).strip():
            raise UserError(
                f"{path}, line {number}: expected an image's path and then its masks' paths, but found "
                f"{line.strip()[:200]!r}. To select images by id, give the file as selection.ids."
            )
        rows += [Row(id_of(paths[0]), paths[0], mask, split=split, layout="list") for mask in paths[1:]]
    return rows


def _read_ima_table(path: Path) -> list[Row]:
    rows = []
    for line, cells in read_rows(path, IMA_COLUMNS).rows.items():
        image, mask = cells["img_filename"], cells["seg_filename"]
        if not image or not mask:
            raise UserError(
                f"{path}, line {line} lacks img_filename or seg_filename. Fill it in or delete it."
            )
        if OTHER_PICTURES.fields_in(id_of(mask)) is None:
            rows.append(
                Row(
                    id_of(image),
                    image,
                    mask,
                    annotator=cells.get("annotator", ""),
                    tool=cells.get("tool", ""),
                    skill=cells.get("skill_level", ""),
                    layout="IMA++ table",
                )
            )
    return rows


def locate(
    listed: Sequence[Row], source: Path, pictures: Sequence[File], own_rows: Callable[[], list[Row]]
) -> list[Row]:
    """The listed rows with the paths of the user's files. A file that is missing keeps a path that is too.

    `own_rows` reads the folders by their own layout, for when they hold other masks of the same images.
    """
    if not listed:
        raise UserError(f"{source} lists no masks.")
    index, root = PictureIndex(pictures), str(source)

    def find(written: str) -> str:
        file = index.find(written, root)
        return file.path if file else written if written.startswith("/") and Path(written).is_file() else ""

    def missing(written: str) -> str:
        return f"{pictures[0].root if pictures else source.parent}/{'/'.join(path_parts(written)[-2:])}"

    images = {written: find(written) for written in {row.image for row in listed}}
    if not any(images.values()):
        raise UserError(
            f"None of the images in {source}, such as {file_name(listed[0].image)}, is in the data folder. "
            f"Give the folder together with the list: 'data.root=[FOLDER,{source.name}]'."
        )
    masks = [find(row.mask) for row in listed]
    # With equal names, a missing mask would be found in its image.
    masks = ["" if mask == images[row.image] else mask for row, mask in zip(listed, masks, strict=True)]
    if not any(masks):
        logger.warning(
            "None of the masks in %s is there: taking the folder's own masks of its images", source
        )
        by_id = {match_key(row.image_id): row for row in listed}
        found = [
            replace(row, split=by_id[key].split, root=root, stated=_STATED)
            for row in own_rows()
            if (key := match_key(row.image_id)) in by_id
        ]
        absent = {row.image_id: row for row in listed if not images[row.image]}
        seen = {row.image_id for row in found}
        return found + [
            replace(row, image=missing(row.image), mask="", root=root, stated=_STATED)
            for row in absent.values()
            if row.image_id not in seen
        ]
    return [
        replace(
            row,
            image=images[row.image] or missing(row.image),
            mask=mask or missing(row.mask),
            frame=names.frame_of(file_name(row.mask)),
            root=root,
            stated=_STATED,
        )
        for row, mask in zip(listed, masks, strict=True)
    ]
