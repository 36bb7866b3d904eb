"""Tables that name the files: manifests, whose paths are relative to them, and lists as of *Less is More*."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.layouts import MASK_NAMES, OTHER_PICTURES
from lesion_agreement.ingest.listing import (
    PICTURE_EXTENSIONS,
    File,
    file_name,
    id_of,
    is_picture,
    match_key,
    path_parts,
    shared_depth,
)
from lesion_agreement.ingest.names import FILE_COLUMNS, frame_of, split_in
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.search import HOW_TO_WRITE, Row, Search
from lesion_agreement.ingest.tables.columns import Place, Source
from lesion_agreement.io.tables import read_text

logger = logging.getLogger(__name__)

MANIFEST = "manifest"  # as a layout's name, and that of the file which stands for its folder

_ONE_ID = "Each image has one id of its own, without a slash. Rename a column that numbers rows or lesions."
_real = lru_cache(maxsize=1)(os.path.realpath)
# A path ends at its extension, not at the first space: PH2's folder is `PH2 Dataset images`.
_PATH = re.compile(rf"(\S.*?\.(?:{'|'.join(sorted(PICTURE_EXTENSIONS))}))(?:[\s,;\"]+|$)", re.I)


def listed_files(source: Source) -> list[str]:
    """Where a table's images would be, if its cells are paths from the table."""
    cells = source.cells(source.first("image")).values()
    return [absolute(cell, str(source.path.parent)) for cell in cells if is_picture(cell)]


def absolute(written: str, folder: str) -> str:
    """A table and the disk may store accents in different ways, if one of them came from a Mac."""
    written = written.replace("\\", "/")
    path = os.path.join(folder, written)  # noqa: PTH118 - a Path per row is slow
    if not written.isascii():
        others = (path.removesuffix(written) + normalize(form, written) for form in ("NFC", "NFD"))
        path = max(path, *others, key=os.path.exists)
    # Above a linked folder, `..` is the parent of its target.
    return os.path.normpath(path.replace(folder, _real(folder), 1) if written.startswith("..") else path)


def read_manifest(source: Source, search: Search) -> None:
    """Takes a table as a manifest, and gives each of its lines a row."""
    if search.needs_masks and (more := [name for name in source.others if re.fullmatch(r"mask_?\d+", name)]):
        raise UserError(f"{source.name} has further masks in the column {more[0]}.\n{HOW_TO_WRITE}")
    source.place, source.root = Place.MANIFEST, source.root or str(source.path)
    id_columns = source.roles["id"] if "id" in source.stated else ("id", "image_id")
    source.id_column = next((name for name in id_columns if name in source.roles["id"]), "")
    kinds = [role for role in FILE_COLUMNS if source.first(role)] if search.needs_attributes else []

    folder, ids = str(source.path.parent), source.cells(source.id_column)

    def file(line: int, role: str) -> str:
        written = source.cell(line, role)
        found = absolute(written, folder) if written else ""
        if written and not is_picture(written) and not Path(found).is_file():
            raise source.fault(line, f"{written!r} is not the path of a picture, such as a.jpg.")
        return found

    id_by_image, image_by_id = dict[str, str](), dict[str, str]()
    for line in (line for line in ids if source.cell(line, "image")):
        id, image = ids[line], file(line, "image")
        first_pair = id_by_image.setdefault(image, id), image_by_id.setdefault(id, image)
        if first_pair != (id, image) or file_name(id) != id:
            raise source.fault(line, f"the id {id!r} cannot stand for {image}. {_ONE_ID}")
    wholes: dict[str, Row] = {}
    for line in source.table.rows:
        image, mask = file(line, "image"), file(line, "mask")
        files = tuple((kind, found) for kind in kinds if (found := file(line, kind)))
        if not image and not mask and not (files and line in ids):
            raise source.fault(line, "it names neither an image nor a mask. Fill it in or delete it.")
        image_id = ids.get(line) or id_by_image.get(image) or id_of(image)
        image_id = image_id or MASK_NAMES.first(id_of(mask))[1]["id"] or id_of(mask)
        row = Row(image_id, image, root=source.root, files=files)
        row.layout, row.mask_root, row.is_split_stated = MANIFEST, source.root, bool(source.first("split"))
        row.folders = tuple(path_parts(image or mask)[:-1])
        if search.needs_masks:
            row.mask, row.region = mask, source.cell(line, "mask_shapes")
            row.frame = source.table.rows[line].get(source.first("mask_frame"), frame_of(file_name(mask)))
        if source.cell(line, "mask_part") and row.key in wholes:  # a further file of the image's line above
            wholes[row.key].parts += (row.mask,) if row.mask else ()
        elif source.first("mask") == "seg_filename" and OTHER_PICTURES.first(id_of(mask))[0]:
            search.passed_over["consensus masks"] += 1  # which IMA++ lists among its annotators'
        else:
            wholes[row.key], source.lines[line] = row, [row]

    depth = shared_depth(row.folders for row in source.rows)
    for row in source.rows:
        row.folders = row.folders[depth:]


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
