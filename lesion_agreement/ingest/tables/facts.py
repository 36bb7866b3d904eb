"""What a table's lines say of their images: patient, lesion, split, annotator and metadata."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest import names
from lesion_agreement.ingest.groups import KnownGroups
from lesion_agreement.ingest.listing import file_name, match_key
from lesion_agreement.ingest.rows import Link, Row
from lesion_agreement.ingest.search import Keys, Search, Unexplained
from lesion_agreement.ingest.tables.columns import VOCABULARY, Columns
from lesion_agreement.ingest.tables.sources import Place, Source
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import plain

_FLAGS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
}
_KIND_OF = {name: kind for kind in ("patient", "lesion") for name in VOCABULARY[kind]}
_AMBIGUOUS = ("group", "lesion")  # as often a class
_SPLIT_WORDS = {"split", "fold", "kfold", "partition", "subset"}
_MEASUREMENT = re.compile(r"-?(?:0|[1-9]\d*)(?:[.,]\d+)?")


def add_facts(source: Source, search: Search) -> list[str]:
    """Returns the columns that it used."""
    columns = source.columns
    is_own = source.place == Place.MANIFEST or (search.needs_labels and bool(columns.roles["label"]))
    links = _link_columns(columns, is_own)
    per_patient = _numbered_per_patient(columns, links)
    used = [*links, *_add_split(source, search), *_add_synthetic(source), *_add_traits(source)]
    further = [] if search.needs_labels else list(columns.roles["label"])
    further += [name for name in columns.with_roles(*_AMBIGUOUS) if name not in used] + columns.others
    for line, rows in source.lines.items():
        cells = columns.table.rows[line]
        found = _links(cells, links, per_patient)
        metadata = {name: unescape_cell(cells[name]) for name in further if cells[name]}
        for row in rows:
            row.links += found
            row.metadata = _merged(row.metadata, metadata) if row.metadata else metadata
            if source.id_column == "derm":  # the Atlas has a line for each case, and its folders are none
                row.stated |= {"levels"}
    return used


def _merged(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """A column in which an image's lines differ is not about the image."""
    return {
        **earlier,
        **{name: cell if earlier.get(name, cell) == cell else "" for name, cell in later.items()},
    }


def _add_split(source: Source, search: Search) -> list[str]:
    columns, found = source.columns, source.columns.roles["split"]
    if not found:
        return []
    spelled, is_stated = columns.spelled(found), "split" in columns.stated
    if (
        len({tuple(names.split_in(cells[name]) for cells in columns.table.rows.values()) for name in found})
        > 1
    ):
        raise Unexplained(
            f"The columns {some_of(spelled)} of {columns.path} divide the images in several ways.",
            {f"For {name}": {"columns.split": [name]} for name in spelled},
        )
    passing_over = {"To pass over the former": search.ignoring(spelled)}
    either = passing_over | {"To let it decide": {"columns.split": spelled[:1]}}
    for line, rows in source.lines.items():
        cell, where = columns.table.rows[line][found[0]], f"{columns.path}, line {line}"
        if cell.lower() in names.UNKNOWN:
            continue
        split = _split(cell, found[0], where, is_stated)
        for row in rows:
            if is_stated and "split" not in row.stated:
                row.split = ""
            set_split(row, split, where, passing_over if "split" in row.stated else either)
    return found[:1]


def set_split(row: Row, split: str, where: str, readings: Mapping[str, Keys]) -> None:
    if row.split not in ("", split):
        raise Unexplained(
            f"{where} puts {row.image_id} in the split {split}, but its folder or another line "
            f"in {row.split}.",
            readings,
        )
    row.split, row.stated = split, row.stated | {"split"}


def _split(cell: str, column: str, where: str, may_be_flag: bool) -> str:
    if may_be_flag and cell.lower() in _FLAGS and (named := names.split_in(column)):
        other = "test" if named == "train" else "train"
        return named if _FLAGS[cell.lower()] else other
    if not (split := names.split_in(cell)):
        raise UserError(
            f"{where}: {column} is {cell!r}. Write train, validation, test or nothing, or pass the column "
            f"over with data.ignore={column}."
        )
    return split


def _add_synthetic(source: Source) -> list[str]:
    columns = source.columns
    if not columns.first("synthetic"):
        return []
    for line, rows in source.lines.items():
        cell = columns.cell(line, "synthetic")
        if cell and cell.lower() not in _FLAGS:
            raise UserError(
                f"{columns.path}, line {line}: synthetic is {cell!r}. Write true, false or nothing."
            )
        if _FLAGS.get(cell.lower()):
            for row in rows:
                row.synthetic, row.source_id = "true", columns.cell(line, "source_id")
    return columns.roles["synthetic"]


def _add_traits(source: Source) -> list[str]:
    """Who drew a mask and how, where a line means one mask."""
    columns = source.columns
    traits = [role for role in ("annotator", "tool", "skill") if columns.first(role)]
    if not traits:
        return []
    for line, rows in source.lines.items():
        mask = match_key(file_name(columns.cell(line, "mask")))
        meant = [row for row in rows if not mask or match_key(file_name(row.mask)) == mask]
        if len(meant) == 1:
            for role in traits:
                setattr(meant[0], role, getattr(meant[0], role) or columns.cell(line, role))
    return list(map(columns.first, traits))


def _link_columns(columns: Columns, is_own: bool) -> dict[str, str]:
    """The kind of link by column. `is_own` is for a manifest or a table of labels."""
    return {
        name: _KIND_OF.get(name, "group")
        for name in columns.with_roles("group", "patient", "lesion")
        if is_own
        or "group" in columns.stated
        or name not in _AMBIGUOUS
        or names.look_like_cases(Counter(cells[name] for cells in columns.table.rows.values() if cells[name]))
    }


def _numbered_per_patient(columns: Columns, links: Mapping[str, str]) -> bool:
    """Whether most patients share a lesion's name with another, as when each has a lesion 1."""
    if not {"patient", "lesion"} <= set(links.values()):
        return False
    patients = defaultdict(set)
    for cells in columns.table.rows.values():
        found = dict(_links(cells, links, False))
        if "patient" in found and "lesion" in found:
            patients[plain(found["lesion"])].add(plain(found["patient"]))
    sharing = set().union(*(each for each in patients.values() if len(each) > 1))
    return 2 * len(sharing) > len(set().union(*patients.values()))


def _links(cells: Mapping[str, str], links: Mapping[str, str], per_patient: bool) -> tuple[Link, ...]:
    found = [
        (kind, unescape_cell(cells[name]))
        for name, kind in links.items()
        if cells[name].lower() not in names.UNKNOWN
    ]
    if not per_patient:
        return tuple(found)
    patient = dict(found).get("patient")
    return tuple(
        (kind, f"{patient}/{name}" if kind == "lesion" else name)
        for kind, name in found
        if patient or kind != "lesion"
    )


def refuse_unexplained_columns(source: Source, groups: KnownGroups, search: Search) -> None:
    """Call it once all tables are joined: one may explain another's column."""
    columns = source.columns
    lacks_split = not columns.first("split") and not all(row.split for row in source.rows)
    lines = [(row.key, columns.table.rows[line]) for line, rows in source.lines.items() for row in rows]
    n_images = len(source.images)
    for name in columns.others:
        values = {key: cells[name] for key, cells in lines if cells[name].lower() not in names.UNKNOWN}
        sizes, spelled = Counter(values.values()), columns.spelled([name])
        reading: dict[str, Keys] = {}
        if (
            lacks_split
            and max(sizes.values(), default=n_images) < n_images
            and _looks_like_a_split(name, sizes)
        ):
            doubt = "could be a split. A column of train, val and test is simply used"
            if _is_split_flag(name, sizes) or all(map(names.split_in, sizes)):
                reading = {"To use it": {"columns.split": spelled}}
            elif not any(map(names.split_in, sizes)):
                reading = _as_groups(columns, name)
        elif _looks_like_cases(spelled[0], sizes) and groups.divide(values):
            doubt = "could name patients or lesions, whose images no split may divide"
            reading = _as_groups(columns, name)
        else:
            continue
        raise Unexplained(
            f"The column {spelled[0]} of {columns.path} ({some_of(sizes, 3)}) {doubt}.",
            reading | {"To pass it over": search.ignoring(spelled)},
        )


def _as_groups(columns: Columns, name: str) -> dict[str, Keys]:
    found = columns.spelled([*_link_columns(columns, False), name])
    return {"To keep each value's images together": {"columns.group": found}}


def _is_split_flag(name: str, sizes: Mapping[str, int]) -> bool:
    is_named = bool(names.split_in(name)) and len(names.words(name)) <= 2 and not names.is_circumstance(name)
    return is_named and {value.lower() for value in sizes} <= _FLAGS.keys()


def _looks_like_a_split(name: str, sizes: Mapping[str, int]) -> bool:
    is_named = (name == "set" or names.has_word(name, _SPLIT_WORDS)) and not names.is_circumstance(name)
    return len(sizes) <= 20 and (
        is_named or _is_split_flag(name, sizes) or any(value.lower() in names.SPLITS for value in sizes)
    )


def _looks_like_cases(name: str, sizes: Mapping[str, int]) -> bool:
    is_named = names.has_word(name, names.CASE_WORDS | {"id", "uid", "visit", "study", "exam"})
    if names.is_circumstance(name) or (not is_named and all(map(_MEASUREMENT.fullmatch, sizes))):
        return False
    return names.look_like_cases(sizes, is_named)
