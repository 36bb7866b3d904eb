"""A manifest: a table with a row per mask or image, whose paths are relative to it."""

import os
import re
from functools import lru_cache
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.layouts import MASK_NAMES, OTHER_PICTURES
from lesion_agreement.ingest.listing import file_name, id_of, is_picture, path_parts, shared_depth
from lesion_agreement.ingest.names import FILE_COLUMNS, frame_of
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import HOW_TO_WRITE, Search
from lesion_agreement.ingest.tables.columns import Place, Source
from lesion_agreement.io.spreadsheets import unescape_cell

MANIFEST = "manifest"  # as a layout's name, and that of the file which stands for its folder

_real = lru_cache(maxsize=1)(os.path.realpath)


def listed_files(source: Source, role: str = "image") -> list[str]:
    """Where the pictures of a column would be, if its cells are paths from the table."""
    cells = source.cells(source.first(role)).values() if source.first(role) else ()
    return [absolute(cell, str(source.path.parent)) for cell in cells if is_picture(cell)]


def absolute(written: str, folder: str) -> str:
    path = os.path.join(folder, written.replace("\\", "/"))  # noqa: PTH118 - a Path per row is slow
    # Above a linked folder, `..` is the parent of its target.
    return os.path.normpath(path.replace(folder, _real(folder), 1) if written.startswith("..") else path)


def read_manifest(source: Source, search: Search) -> None:
    """Takes a table as a manifest, and gives each of its lines a row."""
    if search.needs_masks and (more := [name for name in source.others if re.fullmatch(r"mask_?\d+", name)]):
        raise UserError(f"{source.name} has further masks in the column {more[0]}.\n{HOW_TO_WRITE}")
    source.place, source.root, folder = (
        Place.MANIFEST,
        source.root or str(source.path),
        str(source.path.parent),
    )
    id_columns = source.roles["id"] if "id" in source.stated else ("id", "image_id")
    source.id_column = next((name for name in id_columns if name in source.roles["id"]), "")
    kinds = [role for role in FILE_COLUMNS if source.first(role)] if search.needs_attributes else []

    def file(line: int, role: str) -> str:
        written = source.cell(line, role)
        found = absolute(written, folder) if written else ""
        if written and not is_picture(written) and not Path(found).is_file():
            raise UserError(
                f"{source.name}, line {line}: {written!r} is not the path of a picture, such as a.jpg."
            )
        return found

    id_by_image: dict[str, str] = {}
    image_by_id: dict[str, str] = {}
    wholes: dict[str, Row] = {}
    for line, cells in source.table.rows.items():
        image, mask, id = (
            file(line, "image"),
            file(line, "mask"),
            unescape_cell(cells.get(source.id_column, "")),
        )
        files = tuple((kind, found) for kind in kinds if (found := file(line, kind)))
        if not image and not mask and not (files and id):
            raise UserError(
                f"{source.name}, line {line} names neither an image nor a mask. Fill it in or delete it."
            )
        if image and id:
            _check_id(id, image, id_by_image, image_by_id, f"{source.name}, line {line}")
        row = Row(id or (id_of(image) if image else _id_of_mask(mask)), image, root=source.root, files=files)
        row.layout, row.mask_root, row.is_split_stated = MANIFEST, source.root, bool(source.first("split"))
        row.folders = tuple(path_parts(image or mask)[:-1])
        if search.needs_masks:
            row.mask, row.region = mask, source.cell(line, "mask_shapes")
            row.frame = (
                source.cell(line, "mask_frame") if source.first("mask_frame") else frame_of(file_name(mask))
            )
        if source.cell(line, "mask_part") and row.key in wholes:  # a further file of the image's line above
            wholes[row.key].parts += (row.mask,) if row.mask else ()
        elif source.first("mask") == "seg_filename" and OTHER_PICTURES.fields_in(id_of(mask)) is not None:
            search.passed_over["consensus masks"] += 1  # which IMA++ lists among its annotators'
        else:
            wholes[row.key], source.lines[line] = row, [row]

    depth = shared_depth(row.folders for row in source.rows)
    for row in source.rows:
        row.image_id, row.folders = id_by_image.get(row.image, row.image_id), row.folders[depth:]


def _id_of_mask(path: str) -> str:
    return (MASK_NAMES.fields_in(id_of(path)) or {}).get("id") or id_of(path)


def _check_id(
    id: str, image: str, id_by_image: dict[str, str], image_by_id: dict[str, str], where: str
) -> None:
    if file_name(id) != id:
        raise UserError(f"{where}: the id {id!r} holds a slash. Ids become file names: use _ instead.")
    if id_by_image.setdefault(image, id) != id:
        raise UserError(
            f"{where}: {image} has the ids {id_by_image[image]!r} and {id!r}. An id names an image, so all "
            "its rows need the same one. If the column numbers the rows, rename it."
        )
    if image_by_id.setdefault(id, image) != image:
        raise UserError(
            f"{where}: the id {id!r} is given to {image_by_id[id]} and to {image}. An id names one image. "
            "Use the column group for a lesion or patient."
        )
