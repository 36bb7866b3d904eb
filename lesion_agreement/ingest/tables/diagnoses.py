"""The diagnoses in a table: the challenges', HAM10000's, the ISIC Archive's, PH2's or a user's own."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.diagnoses import challenge_class
from lesion_agreement.ingest.names import UNKNOWN, is_circumstance
from lesion_agreement.ingest.rows import Diagnosis
from lesion_agreement.ingest.search import Unexplained
from lesion_agreement.ingest.tables.columns import CODES, ISIC_LEVELS, Columns
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import Table

PH2_TABLE = "ph2_dataset.txt"
_PH2_ROW = re.compile(r"\|\|\s*(IMD\d+)\s*\|\|[^|]*\|\|\s*([012])\s*\|\|")  # name, histology, diagnosis
_PH2_DIAGNOSES = {"0": "common nevus", "1": "atypical nevus", "2": "melanoma"}
_ISIC_2017 = ["melanoma", "seborrheic_keratosis"]  # an image with neither shows a nevus
_WEIGHTS = {"score_weight", "validation_weight", "format_version"}
_NO_LABEL = UNKNOWN - {"none"} | {"unk"}
_FLAG = re.compile(r"(?P<set>true|1(?:[.,]0+)?(?:e\+0+)?)|false|0(?:[.,]0+)?(?:e\+0+)?|", re.I)


class Labels(NamedTuple):
    columns: list[str]
    by_line: dict[int, tuple[Diagnosis, ...]]
    is_guess: bool = False  # from columns of 0 and 1 that no known diagnosis names


def read_ph2(path: Path) -> Table:
    lines = enumerate(map(_PH2_ROW.match, path.read_text(encoding="latin-1").splitlines()), start=1)
    rows = {at: {"name": match[1], ISIC_LEVELS[0]: _PH2_DIAGNOSES[match[2]]} for at, match in lines if match}
    return Table(path, ["name", ISIC_LEVELS[0]], rows, {"name": "Name", ISIC_LEVELS[0]: "Clinical Diagnosis"})


def labels_in(columns: Columns) -> Labels | None:
    """None for any other table, such as one of probabilities."""
    table, chosen = columns.table, columns.roles["label"][:1]
    levels = [name for name in ISIC_LEVELS if name in columns.others]
    public = chosen == ["diagnosis"] and bool({"isic_id", "derm"} & {*table.columns})
    if levels and chosen in ([], ["diagnosis"]) and "label" not in columns.stated:
        chosen, public = chosen + levels, True
    if chosen:
        names = {
            line: tuple(unescape_cell(cells[name]) for name in chosen if cells[name].lower() not in _NO_LABEL)
            for line, cells in table.rows.items()
        }
        stated = {each: (Diagnosis(each, str(table.path), public),) for each in {*names.values()} if each}
        labels = Labels(chosen, {line: stated.get(each, ()) for line, each in names.items()})
    else:
        labels = _one_hot(columns)
    return labels if any(labels.by_line.values()) else None


def refuse_fuller_column(columns: Columns, labels: Labels) -> None:
    """The first column of labels must not cost images that another one labels."""
    lacking = [columns.table.rows[line] for line, found in labels.by_line.items() if not found]
    for name in columns.roles["label"][1:] if "label" not in columns.stated else ():
        if count := sum(cells[name].lower() not in _NO_LABEL for cells in lacking):
            first, other = columns.spelled([labels.columns[0], name])
            raise Unexplained(
                f"In {columns.path}, {count} images have no {first} but a {other}. Either may be the label.",
                {f"For {each}": {"columns.label": [each]} for each in (other, first)},
            )


def _one_hot(columns: Columns) -> Labels:
    """A column of 0 and 1 for each class. Under other names than the challenges', each row has one 1."""
    table = columns.table
    others = [name for name in columns.others if name not in _WEIGHTS]
    flags = [name for name in others if all(_flag(cells[name]) is not None for cells in table.rows.values())]
    flags = [name for name in flags if not is_circumstance(name) or re.search(r"\d", name)]
    codes = [name for name in others if name in CODES]
    if len(codes) > 1 and not set(codes) <= set(flags):
        _refuse_mistyped(table, codes)
        return Labels([], {})
    ticked = {line: _ticked(cells, flags) for line, cells in table.rows.items()}
    public = len(codes) == len(CODES) or flags == _ISIC_2017
    is_guess = not public and sum(map(bool, map(challenge_class, flags))) < 2
    if flags == _ISIC_2017:
        ticked = {line: names or ["nevus"] for line, names in ticked.items()}
    elif public:
        ticked = {line: [name for name in names if name in codes] for line, names in ticked.items()}
    elif is_guess and (len(flags) < 2 or any(len(names) != 1 for names in ticked.values())):
        return Labels([], {})
    by_line = {
        line: tuple(
            Diagnosis((table.spellings.get(name, name),), str(table.path), public)
            for name in names
            if name not in _NO_LABEL
        )
        for line, names in ticked.items()
    }
    return Labels(flags, by_line, is_guess)


@lru_cache(maxsize=64)
def _flag(cell: str) -> bool | None:
    """`1`, `1.0`, `1,0` and `TRUE` are set, and an empty cell is not. None for what is no flag."""
    match = _FLAG.fullmatch(cell)
    return bool(match["set"]) if match else None


def _ticked(cells: Mapping[str, str], columns: list[str]) -> list[str]:
    return [name for name in columns if _flag(cells[name])]


def _refuse_mistyped(table: Table, codes: list[str]) -> None:
    """A few odd cells are mistakes. Many are a classifier's probabilities, which are no labels."""
    odd = [(line, name) for line, cells in table.rows.items() for name in codes if _flag(cells[name]) is None]
    if 2 * len({line for line, _ in odd}) <= len(table.rows):
        line, name = odd[0]
        raise UserError(
            f"{table.path}, line {line}: {name.upper()} is {table.rows[line][name]!r}. Write 0 or 1."
        )
