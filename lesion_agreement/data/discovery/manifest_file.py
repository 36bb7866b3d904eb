"""A CSV manifest that the user wrote: a row per mask, with paths relative to the file."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from lesion_agreement.data.discovery.label_tables import LABEL_COLUMNS, diagnoses_in
from lesion_agreement.data.discovery.listing import PICTURE_EXTENSIONS, file_name, id_of, split_extension
from lesion_agreement.data.discovery.metadata import LINK_COLUMNS, links_in
from lesion_agreement.data.discovery.names import ATTRIBUTES, SPLITS, SUPERPIXELS, frame_of, parse_mask_name
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError
from lesion_agreement.io.tables import peek_columns, read_rows

HOW_TO_WRITE = """\
A manifest describes any layout. Write a CSV file with a row per mask, and give it as data.root:
  image,mask,annotator
  photos/a.jpg,alice/a.png,alice
  photos/a.jpg,bob/a.png,bob
Paths are relative to the file. The columns id, annotator, tool, skill, group and split are optional."""

MASK_COLUMNS = ("mask", "mask_path", "mask_file", "masks")
_SPELLINGS = {
    "image": ("image", "image_path", "image_file", "images"),
    "mask": MASK_COLUMNS,
    "id": ("id", "image_id"),
    "skill": ("skill", "skill_level"),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "reader", "observer"),
    **{name: (name,) for name in ("tool", "split", "synthetic", "source_id")},
}
MANIFEST_COLUMNS = {spelling for spellings in _SPELLINGS.values() for spelling in spellings} | {*LINK_COLUMNS}
_FILE_COLUMNS = {
    **{spelling: name for name in ATTRIBUTES for spelling in (name, f"attribute_{name}")},
    SUPERPIXELS: SUPERPIXELS,
}
_SYNTHETIC = {**dict.fromkeys(("true", "yes", "1"), "true"), **dict.fromkeys(("false", "no", "0"), "")}
_real = lru_cache(maxsize=1)(os.path.realpath)


def is_manifest(columns: set[str]) -> bool:
    return all(columns.intersection(_SPELLINGS[name]) for name in ("image", "mask"))


def lists_masks(path: Path) -> bool:
    return is_manifest(peek_columns(path, MANIFEST_COLUMNS))


def lists_images(path: Path, must_exist: bool = False) -> bool:
    """Whether a table is a manifest: it gives the paths of its pictures, where other tables name them."""
    columns = peek_columns(path, MANIFEST_COLUMNS | {*_FILE_COLUMNS})
    if is_manifest(columns):
        return True
    if not (spellings := [name for name in (*_SPELLINGS["image"], *_FILE_COLUMNS) if name in columns]):
        return False
    rows = read_rows(path, MANIFEST_COLUMNS | {*_FILE_COLUMNS}).rows.values()
    return any(
        (path.parent / written.replace("\\", "/")).is_file()
        or (not must_exist and file_name(written) != written)
        for cells in rows
        for written in (cells[name] for name in spellings)
        if split_extension(written)[1] in PICTURE_EXTENSIONS
    )


def read_manifest_file(
    path: Path, default_split: str = "", need_images: bool = True, need_masks: bool = True
) -> list[Row]:
    table = read_rows(
        path, MANIFEST_COLUMNS if need_masks else {*MANIFEST_COLUMNS, *LABEL_COLUMNS, *_FILE_COLUMNS}
    )
    if need_masks and not is_manifest({*table.columns} if need_images else {*table.columns, "image"}):
        raise UserError(
            f"{path} needs the columns image and mask, but has {', '.join(table.columns)}. "
            f"A table of groups needs image_id, and lesion_id or patient_id.\n{HOW_TO_WRITE}"
        )
    if need_masks and (further := [column for column in table.columns if re.fullmatch(r"mask_?\d+", column)]):
        raise UserError(f"{path} has further masks in the column {further[0]}.\n{HOW_TO_WRITE}")
    columns = {
        name: next((spelling for spelling in spellings if spelling in table.columns), "")
        for name, spellings in _SPELLINGS.items()
    }
    folder, root = str(path.parent), str(path)
    diagnoses = {} if need_masks else diagnoses_in(table)
    file_columns = [] if need_masks else [column for column in table.columns if column in _FILE_COLUMNS]
    rows = []
    id_by_image: dict[str, str] = {}
    image_by_id: dict[str, str] = {}
    for line, cells in table.rows.items():
        where = f"{root}, line {line}"
        cell = {name: cells.get(column, "") for name, column in columns.items()}
        image, mask = (_absolute(cell[name], folder, where) for name in ("image", "mask"))
        files = tuple(
            (_FILE_COLUMNS[column], _absolute(cells[column], folder, where))
            for column in file_columns
            if cells[column]
        )
        if not image and not mask and not (files and cell["id"]):
            raise UserError(f"{where} names neither an image nor a mask. Fill it in or delete it.")
        if image and cell["id"]:
            _check_id(cell["id"], image, id_by_image, image_by_id, where)
        row = Row(
            cell["id"] or (id_of(image) if image else _id_of_mask(mask)),
            image,
            mask,
            frame=frame_of(file_name(mask)),
            annotator=cell["annotator"],
            tool=cell["tool"],
            skill=cell["skill"],
            root=root,
            layout="manifest",
            diagnoses=diagnoses.get(line, ()),
            files=files,
        )
        describe_image(row, cells, default_split, where)
        rows.append(row)
    if need_masks and not any(row.mask for row in rows):
        raise UserError(f"{path} lists no masks.\n{HOW_TO_WRITE}")
    for row in rows:
        row.image_id = id_by_image.get(row.image, row.image_id)
    return rows


def describe_image(row: Row, cells: Mapping[str, str], default_split: str, where: str) -> None:
    """Add what a line of a table says of the image's split, lesion, patient and origin."""
    row.split = _choice(cells, "split", SPLITS, where) or default_split or row.split
    row.links += links_in(cells)
    if _choice(cells, "synthetic", _SYNTHETIC, where):
        row.synthetic, row.source_id = "true", cells.get("source_id", "")


def _id_of_mask(path: str) -> str:
    name = parse_mask_name(id_of(path))
    return name.id if name and name.id in id_of(path) else id_of(path)


def _absolute(written: str, folder: str, where: str) -> str:
    if not written:
        return ""
    path = os.path.join(folder, written.replace("\\", "/"))  # noqa: PTH118 - a Path per row is slow
    if split_extension(path)[1] not in PICTURE_EXTENSIONS and not Path(path).is_file():
        raise UserError(f"{where}: {written!r} is not the path of a picture, such as photos/a.jpg.")
    # Above a linked folder, `..` is the parent of its target.
    return os.path.normpath(path.replace(folder, _real(folder), 1) if written.startswith("..") else path)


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


def _choice(cell: Mapping[str, str], column: str, choices: Mapping[str, str], where: str) -> str:
    value = cell.get(column, "")
    if value and value.lower() not in choices:
        raise UserError(f"{where}: {column} is {value!r}. Write one of {', '.join(choices)}, or nothing.")
    return choices.get(value.lower(), "")
