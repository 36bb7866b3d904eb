"""A manifest: a table with a row per mask or image, whose paths are relative to it."""

import os
import re
from functools import lru_cache
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.layouts import MASK_NAMES
from lesion_agreement.ingest.listing import file_name, id_of, path_parts, shared_depth
from lesion_agreement.ingest.names import frame_of, split_of
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import HOW_TO_WRITE, Search
from lesion_agreement.ingest.tables.columns import FILE_ROLES, Columns, is_picture
from lesion_agreement.io.spreadsheets import unescape_cell

_real = lru_cache(maxsize=1)(os.path.realpath)


def lists_truth(columns: Columns) -> bool:
    """Whether a table has a column of masks, and not one that only says whether there is a mask."""
    named = columns.with_roles("mask", *FILE_ROLES)
    return bool(columns.first("mask_shapes")) or any(
        columns.holds_paths(name) or not columns.values(name) for name in named
    )


def listed_files(columns: Columns, role: str = "image") -> list[str]:
    """Where the pictures of a column would be, if its cells are paths from the table."""
    cells = (columns.cell(line, role) for line in columns.table.rows) if columns.first(role) else ()
    return [absolute(cell, columns.folder) for cell in cells if is_picture(cell)]


def absolute(written: str, folder: str) -> str:
    path = os.path.join(folder, written.replace("\\", "/"))  # noqa: PTH118 - a Path per row is slow
    # Above a linked folder, `..` is the parent of its target.
    return os.path.normpath(path.replace(folder, _real(folder), 1) if written.startswith("..") else path)


def read_manifest(columns: Columns, root: Path, search: Search) -> dict[int, Row]:
    """A row for each line, with its files. `root` is the manifest, or the folder that it lies in."""
    path, folder = columns.path, columns.folder
    if search.needs_masks and (more := [name for name in columns.others if re.fullmatch(r"mask_?\d+", name)]):
        raise UserError(f"{path} has further masks in the column {more[0]}.\n{HOW_TO_WRITE}")
    named = [name for name in ("id", "image_id") if name in columns.roles["id"]]
    id_column = columns.first("id") if "id" in columns.stated else next(iter(named), "")
    kinds = [role for role in FILE_ROLES if columns.first(role)] if search.needs_attributes else []
    stated = frozenset({"levels", *(role for role in ("split", "group") if columns.first(role))})

    def file(line: int, role: str) -> str:
        if not (written := columns.cell(line, role)):
            return ""
        found = absolute(written, folder)
        if not is_picture(written) and not Path(found).is_file():
            raise UserError(
                f"{path}, line {line}: {written!r} is not the path of a picture, such as photos/a.jpg."
            )
        return found

    rows: dict[int, Row] = {}
    id_by_image: dict[str, str] = {}
    image_by_id: dict[str, str] = {}
    for line, cells in columns.table.rows.items():
        image, mask, id = file(line, "image"), file(line, "mask"), unescape_cell(cells.get(id_column, ""))
        files = tuple((kind, found) for kind in kinds if (found := file(line, kind)))
        if not image and not mask and not (files and id):
            raise UserError(
                f"{path}, line {line} names neither an image nor a mask. Fill it in or delete it."
            )
        if image and id:
            _check_id(id, image, id_by_image, image_by_id, f"{path}, line {line}")
        row = Row(id or (id_of(image) if image else _id_of_mask(mask)), image, root=str(root), files=files)
        row.layout, row.stated = "manifest", stated
        if search.needs_masks:
            row.mask, row.region = mask, columns.cell(line, "mask_shapes")
            row.frame = (
                columns.cell(line, "mask_frame") if columns.first("mask_frame") else frame_of(file_name(mask))
            )
        rows[line] = row

    for row in rows.values():
        row.image_id = id_by_image.get(row.image, row.image_id)
    _add_folders(list(rows.values()))
    return _with_parts_joined(rows, columns) if columns.first("mask_part") else rows


def _add_folders(rows: list[Row]) -> None:
    """Below those that all files share, they may name a split or a patient."""
    places = {row.key: tuple(path_parts(row.image or row.mask)[:-1]) for row in rows}
    depth = shared_depth(places.values())
    for row in rows:
        row.folders = places[row.key][depth:]
        row.split = "" if "split" in row.stated else split_of("", row.folders)


def _with_parts_joined(rows: dict[int, Row], columns: Columns) -> dict[int, Row]:
    """Lines with a `mask_part` add their file to the image's line above."""
    kept: dict[int, Row] = {}
    last: dict[str, Row] = {}
    for line, row in rows.items():
        if columns.cell(line, "mask_part") and row.key in last:
            if row.mask:
                last[row.key].parts += (row.mask,)
        else:
            kept[line] = last[row.key] = row
    return kept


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
