"""Joins each table to the images that it names."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from lesion_agreement.data.discovery import names
from lesion_agreement.data.discovery.listing import File, id_of, match_key
from lesion_agreement.data.discovery.namesakes import PictureIndex, are_copies, image_files
from lesion_agreement.data.discovery.rows import Row, by_image
from lesion_agreement.data.discovery.search import Search, Unexplained
from lesion_agreement.data.discovery.tables.columns import NAME_COLUMNS, Columns, is_picture
from lesion_agreement.data.discovery.tables.diagnoses import Labels, labels_in
from lesion_agreement.data.discovery.tables.facts import Lines, add_facts, set_split
from lesion_agreement.data.discovery.tables.manifests import absolute
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.spreadsheets import unescape_cell

logger = logging.getLogger(__name__)

_BEARING = ("patient", "lesion", "split", "label")
# What a table's name may have beside `test` and still be a list of the test images.
_NEUTRAL = re.compile(
    r"(?:label|set|id|list|meta(?:data)?|data|image|mask|split|file|name|ground|truth|gt|\d+)s?"
)


class Place(IntEnum):
    """Where a table lies. Of several with labels, the first place decides."""

    GIVEN = 0
    MANIFEST = 1
    INSIDE = 2
    BESIDE = 3
    OTHER_SET = 4


@dataclass
class Source:
    """A table, and what became of it."""

    columns: Columns
    place: Place
    root: str = ""  # that it lies in
    taken: Container[str] = ()  # the ids of another data set's own pictures
    lines: Lines = field(default_factory=dict)
    labels: Labels | None = None
    id_column: str = ""


def rows_of_labels(sources: Sequence[Source]) -> list[Row]:
    """A row for each image that has a label, where the images themselves are not there."""
    rows: dict[str, Row] = {}
    for source in sources:
        columns = source.columns
        if (
            source.place > Place.INSIDE
            or not (candidates := _name_columns(columns))
            or not labels_in(columns)
        ):
            continue
        column = max(candidates, key=columns.holds_paths)
        for line, cells in columns.table.rows.items():
            if not (image_id := id_of(unescape_cell(cells[column]))):
                raise UserError(f"{columns.path}, line {line} names no image. Fill it in or delete it.")
            rows.setdefault(match_key(image_id), Row(image_id, root=str(columns.path)))
    return list(rows.values())


def join_tables(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    """Fills in each source's `lines`, unless it has them as a manifest, and adds its facts to the rows."""
    images = by_image(rows)
    index = PictureIndex(image_files(rows) if any(not source.lines for source in sources) else [])
    for source in sources:
        columns = source.columns
        if not source.lines:
            source.id_column = _id_column(source, index, search)
            source.lines = _lines(source, index, images) if source.id_column else {}
        if not source.lines:
            search.passed_over[f"{columns.path.name}, which names no image"] += source.place <= Place.INSIDE
            continue
        if search.need in ("labels", "maps"):
            source.labels = labels_in(columns)
        is_own = source.place == Place.MANIFEST or bool(columns.roles["label"])
        used = add_facts(columns, source.lines, search, is_own)
        _log(source, used + (source.labels.columns if source.labels else []), len(images))
    _split_by_names([source for source in sources if source.lines], rows, search)


def _name_columns(columns: Columns) -> list[str]:
    if "id" in columns.stated:
        return columns.roles["id"]
    found = {*columns.roles["id"], *columns.roles["image"]}
    return sorted(found, key=lambda name: NAME_COLUMNS.index(name) if name in NAME_COLUMNS else -1)


def _id_column(source: Source, index: PictureIndex, search: Search) -> str:
    """The column whose cells name the images. File names go before numbers, which may be anything."""
    columns = source.columns

    def named(column: str) -> set[str]:
        return {
            match_key(id_of(unescape_cell(cell))) for cell in columns.values(column)
        } & index.by_stem.keys()

    def are_numbers(column: str) -> bool:
        return not columns.holds_paths(column) and all(map(str.isdigit, found[column]))

    found = {name: ids for name in _name_columns(columns) if (ids := named(name))}
    most = max(map(len, found.values()), default=0)
    known = max((name for name in found if 2 * len(found[name]) >= most), key=columns.holds_paths, default="")
    if "id" in columns.stated or (known and (known != "id" or not are_numbers(known))):
        return known

    others = [
        *columns.others,
        *(name for role in ("mask", "group", "patient", "lesion") for name in columns.roles[role]),
    ]
    found = {name: ids for name in others if (ids := named(name))}
    is_list = len(columns.table.columns) == 1 and bool(names.split_in(columns.path.stem))
    if sure := [name for name in found if is_list or not are_numbers(name)]:
        return max(sure, key=lambda name: len(found[name]))
    rivals = [
        name for name in found if len(found[name]) > 0.9 * len(columns.table.rows) and name in columns.others
    ]
    rivals = [name for name in rivals if not names.is_circumstance(name)]
    if rivals and source.place <= Place.INSIDE and any(columns.roles[role] for role in _BEARING):
        raise Unexplained(
            f"{columns.path} has no column image or image_id, and its numbers may or may not be the images'.",
            {
                f"If {name} names them": {"columns.id": [name]}
                for name in columns.spelled(filter(None, [known, *rivals]))
            }
            | {"To pass it over": search.ignoring([columns.path.name])},
        )
    return known


def _lines(source: Source, index: PictureIndex, images: dict[str, list[Row]]) -> Lines:
    columns, lines = source.columns, {}
    origin, folder = str(columns.path), str(columns.path.parent)
    matters = any(columns.roles[role] for role in _BEARING) or bool(names.split_in(columns.path.stem))
    for line, cells in columns.table.rows.items():
        written = unescape_cell(cells[source.id_column])
        if is_picture(written) and (path := absolute(written, folder)) in images:
            lines[line] = images[path]
            continue
        key = match_key(id_of(written))
        found = index.by_stem.get(key, []) if written and key not in source.taken else []
        if found and is_picture(written) and "/" in written.replace("\\", "/") and os.path.isfile(path):  # noqa: PTH113
            found = [file for file in found if are_copies(path, file.path)]  # else it means another picture
        elif len(found) > 1 and not names.ARCHIVE_ID.fullmatch(key):
            try:
                found = _meant(found, written, cells, index, origin)
            except UserError:
                if matters or labels_in(columns):
                    raise
                found = []
        if found:
            lines[line] = [row for file in found for row in images[file.path]]
    return lines


def _meant(
    found: list[File], written: str, cells: dict[str, str], index: PictureIndex, origin: str
) -> list[File]:
    """Of several images with one name: all if they are copies, else that in a folder that the line names."""
    if index.are_copies(found):
        return found
    for path in (written, *(f"{cell}/{written}" for cell in cells.values())):
        if index.has_folder(path):
            written = path
            break
    return list(filter(None, [index.find(written, origin)]))


def _split_by_names(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    """`test.csv` lists the test images, unless it lists all that there are."""
    named = [
        (source, split)
        for source in sources
        if (split := names.split_in(source.columns.path.stem))
        and not source.columns.first("split")
        and source.root != str(source.columns.path) * (source.place == Place.MANIFEST)
        and source.place < Place.OTHER_SET
    ]
    if not named:
        return
    listed = {row.key for source, _ in named for found in source.lines.values() for row in found}
    splits = {split for _, split in named}
    usable = {row.key for row in rows}
    if search.need == "labels" and (places := [source.place for source in sources if source.labels]):
        first = [source for source in sources if source.labels and source.place == min(places)]
        usable = {row.key for source in first for found in source.lines.values() for row in found}
    if not usable - listed and len({split for source, split in named if usable & _keys(source)}) < 2:
        return
    for source, split in named:
        path = source.columns.path
        rest = [word for word in names.words(names.annotator_in(path.stem)) if not _NEUTRAL.fullmatch(word)]
        if rest and len(splits) < 2 and not names.challenge_of(path.stem, ()):
            raise Unexplained(
                f"{path} names some of the images, and its name may or may not make them {split} data.",
                {"If not": search.ignoring([path.name])},
                f"If so, call it {split}{path.suffix}, or give it a column split.",
            )
        for found in source.lines.values():
            for row in found:
                if (row.split, split) != ("validation", "train") and (row.split, split) != (
                    "train",
                    "validation",
                ):
                    set_split(row, split, str(path), search, False, [path.name])
                elif split == "validation":  # drawn from the training folder
                    row.split = split


def _keys(source: Source) -> set[str]:
    return {row.key for found in source.lines.values() for row in found}


def _log(source: Source, used: list[str], n_images: int) -> None:
    columns = source.columns
    roles = defaultdict(list)
    for name in used:
        roles[next((role for role, found in columns.roles.items() if name in found), "label")].append(name)
    parts = [f"{role} from {some_of(columns.spelled(found), 3)}" for role, found in roles.items()]
    further = [
        name for name in (*columns.roles["label"], *columns.others) if name not in (*used, source.id_column)
    ]
    parts += [f"metadata from {some_of(columns.spelled(further))}"] * bool(further)
    by = f" by {columns.spelled([source.id_column])[0]}" if source.id_column else ""
    logger.info(
        "%s names %d of %d images%s: %s",
        columns.path,
        len(_keys(source)),
        n_images,
        by,
        "; ".join(parts) or "files",
    )
    if source.labels and source.id_column and source.place <= Place.INSIDE:
        absent = [
            cells[source.id_column] for at, cells in columns.table.rows.items() if at not in source.lines
        ]
        if absent:
            logger.warning(
                "%s names %d images that are not there: %s", columns.path, len(absent), some_of(absent)
            )
