"""What a table's lines say of their images: patient, lesion, split, annotator and metadata."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from lesion_agreement.data.discovery import names
from lesion_agreement.data.discovery.groups import divides
from lesion_agreement.data.discovery.listing import file_name, match_key
from lesion_agreement.data.discovery.rows import Link, Row, by_image
from lesion_agreement.data.discovery.search import Search, Unexplained
from lesion_agreement.data.discovery.tables.columns import UNKNOWN_CELLS, VOCABULARY, Columns
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import plain

Lines = Mapping[int, Sequence[Row]]  # the rows that each line of a table speaks of

_FLAGS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
}
_KIND_OF = {name: kind for kind in ("patient", "lesion") for name in VOCABULARY[kind]}
_CASE_WORDS = {"id", "uid", "pid", "mrn", "case", "patient", "subject", "person", "visit", "study", "exam"}


def add_facts(columns: Columns, lines: Lines, search: Search, is_own: bool) -> list[str]:
    """Returns the columns that it used. `is_own` is for a manifest or a table of labels."""
    links = _link_columns(columns, is_own)
    qualified = _numbered_per_patient(columns, links)
    split, synthetic = columns.first("split"), columns.first("synthetic")
    traits = [role for role in ("annotator", "tool", "skill") if columns.first(role)]
    used = [*links, *filter(None, (split, synthetic)), *map(columns.first, traits)]
    labels = [] if search.need in ("labels", "maps") else columns.roles["label"]
    bare = [name for name in ("group", "lesion") if name in columns.table.columns and name not in used]
    further = [name for name in (*labels, *bare, *columns.others) if not search.ignores(name)]
    for line, rows in lines.items():
        cells, where = columns.table.rows[line], f"{columns.path}, line {line}"
        found = _links(cells, links, qualified)
        part = _split(cells[split], split, where, "split" in columns.stated) if split else ""
        metadata = {name: unescape_cell(cells[name]) for name in further if cells[name]}
        for row in rows:
            row.links += found
            row.metadata = _merged(row.metadata, metadata) if row.metadata else metadata
            if part:
                set_split(row, part, where, search, "split" in columns.stated, columns.spelled([split]))
            if synthetic and _flag(cells[synthetic], synthetic, where):
                row.synthetic, row.source_id = "true", columns.cell(line, "source_id")
        if traits:
            mask = match_key(file_name(columns.cell(line, "mask")))
            meant = [row for row in rows if match_key(file_name(row.mask)) == mask] if mask else rows
            for role in traits if len(meant) == 1 else ():
                setattr(meant[0], role, getattr(meant[0], role) or columns.cell(line, role))
    return used


def _merged(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """A column in which an image's lines differ is not about the image."""
    return {**earlier, **{name: cell * (earlier.get(name, cell) == cell) for name, cell in later.items()}}


def set_split(row: Row, split: str, where: str, search: Search, wins: bool, source: Sequence[str]) -> None:
    """`source` is what `data.ignore` would name."""
    if row.split not in ("", split) and not (wins and "split" not in row.stated):
        readings = {"To pass over the former": search.ignoring(source)}
        if "split" not in row.stated and "." not in source[0]:
            readings["To let it decide"] = {"columns.split": source}
        raise Unexplained(
            f"{where} puts {row.image_id} in the split {split}, but its folder or another line "
            f"in {row.split}.",
            readings,
        )
    row.split, row.stated = split, row.stated | {"split"}


def _link_columns(columns: Columns, is_own: bool) -> dict[str, str]:
    """The kind of link by column. A bare `group` or `lesion` is as often a class, so its values decide."""
    found = {}
    for role in "group", "patient", "lesion":
        for name in columns.roles[role]:
            sizes = Counter(cells[name] for cells in columns.table.rows.values() if cells[name])
            if (
                is_own
                or role in columns.stated
                or name not in ("group", "lesion")
                or names.look_like_cases(sizes)
            ):
                found[name] = _KIND_OF.get(name, "group")
    return found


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


def _links(cells: Mapping[str, str], links: Mapping[str, str], qualified: bool) -> tuple[Link, ...]:
    found = [
        (kind, unescape_cell(cells[name]))
        for name, kind in links.items()
        if cells[name].lower() not in UNKNOWN_CELLS
    ]
    if not qualified:
        return tuple(found)
    patient = dict(found).get("patient")
    return tuple(
        (kind, f"{patient}/{name}" if kind == "lesion" else name)
        for kind, name in found
        if patient or kind != "lesion"
    )


def _split(cell: str, column: str, where: str, may_be_flag: bool) -> str:
    if cell.lower() in UNKNOWN_CELLS:
        return ""
    if may_be_flag and cell.lower() in _FLAGS and (named := names.split_in(column)):
        return named if _FLAGS[cell.lower()] else "test" if named == "train" else "train"
    if not (split := names.split_in(cell)):
        raise UserError(
            f"{where}: {column} is {cell!r}. Write train, validation, test or nothing, or pass the column "
            f"over with data.ignore={column}."
        )
    return split


def _flag(cell: str, column: str, where: str) -> bool:
    if cell and cell.lower() not in _FLAGS:
        raise UserError(f"{where}: {column} is {cell!r}. Write true, false or nothing.")
    return _FLAGS.get(cell.lower(), False)


def refuse_unexplained_columns(columns: Columns, lines: Lines, rows: Sequence[Row], search: Search) -> None:
    """Call it once all tables are joined: one may explain another's column."""
    has_split = all(row.split for found in lines.values() for row in found)
    for name in columns.others:
        if names.is_circumstance(name):
            continue
        values = {
            row.key: cell
            for line, found in lines.items()
            if (cell := columns.table.rows[line][name]).lower() not in UNKNOWN_CELLS
            for row in found
        }
        sizes, spelled = Counter(values.values()), columns.spelled([name])
        found = f"The column {spelled[0]} of {columns.path} ({some_of(sizes, 3)})"
        as_groups = columns.spelled(_link_columns(columns, False)) + spelled
        readings = {"To keep each value's images together": {"columns.group": as_groups}}
        if (
            len(sizes) > 1
            and not has_split
            and not columns.first("split")
            and _looks_like_a_split(name, sizes)
        ):
            if names.split_in(name) and {value.lower() for value in sizes} <= _FLAGS.keys():
                readings = {"To use it": {"columns.split": spelled}}
            raise Unexplained(
                f"{found} could be a split.",
                readings | {"If it is none": search.ignoring(spelled)},
                "A column of train, val and test is simply used.",
            )
        is_numbered = bool(_CASE_WORDS.intersection(names.words(columns.table.spellings[name])))
        are_numbers = not is_numbered and all(
            re.fullmatch(r"-?(?:0|[1-9]\d*)(?:[.,]\d+)?", each) for each in sizes
        )
        if not are_numbers and names.look_like_cases(sizes, is_numbered) and divides(values, by_image(rows)):
            raise Unexplained(
                f"{found} could name patients or lesions, whose images no split may divide.",
                readings | {"If it does not": search.ignoring(spelled)},
            )


def _looks_like_a_split(name: str, sizes: Mapping[str, int]) -> bool:
    if {value.lower() for value in sizes} <= _FLAGS.keys() and names.split_in(name):
        return len(names.words(name)) <= 2
    return len(sizes) <= 20 and (
        bool({"split", "fold", "kfold", "partition", "subset"}.intersection(names.words(name)))
        or name == "set"
        or any(value.lower() in names.SPLITS for value in sizes)
    )
