"""Tables that give diagnoses: the challenges', HAM10000's, the ISIC Archive's, or a user's own."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.data.diagnoses import CHALLENGE_CLASSES, challenge_class
from lesion_agreement.data.discovery.metadata import ID_COLUMNS, LINK_COLUMNS
from lesion_agreement.data.discovery.rows import Diagnosis
from lesion_agreement.errors import UserError
from lesion_agreement.io.tables import Table, peek_columns, read_rows

NAME_COLUMNS = (
    *ID_COLUMNS[:-1],
    "image_path",
    "image_file",
    "images",
    "derm",
    "path",
    "file_path",
    "file",
    "name",
    "id",
)
PH2_TABLE = "ph2_dataset.txt"
_PH2_ROW = re.compile(
    r"\|\|\s*(IMD\d+)\s*\|\|[^|]*\|\|\s*([012])\s*\|\|"
)  # name, histology, clinical diagnosis
_PH2_DIAGNOSES = {"0": "common nevus", "1": "atypical nevus", "2": "melanoma"}
_ISIC_LEVELS = tuple(f"diagnosis_{level}" for level in (5, 4, 3, 2, 1))
# The first one present is used.
_LABEL_COLUMNS = (
    "label",
    "labels",
    "class",
    "class_name",
    "dx",
    "diagnosis",
    "diagnostic",
    "category",
    "target",
)
_CODES = tuple(code.lower() for code in CHALLENGE_CLASSES)
_ISIC_2017 = ["melanoma", "seborrheic_keratosis"]  # an image with neither shows a nevus
LABEL_COLUMNS = {*_LABEL_COLUMNS, *_ISIC_LEVELS, *_CODES}
_OTHER_COLUMNS = {
    *NAME_COLUMNS,
    *LINK_COLUMNS,
    "split",
    "synthetic",
    "source_id",
    "score_weight",
    "validation_weight",
}
_NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "unknown", "unk", "-", "?"})
_FLAG = re.compile(r"(?P<set>true|1(?:[.,]0+)?(?:e\+0+)?)|false|0(?:[.,]0+)?(?:e\+0+)?|", re.I)

Diagnoses = dict[int, tuple[Diagnosis, ...]]  # by line


class LabelTable(NamedTuple):
    table: Table
    diagnoses: Diagnoses


def read_label_table(path: Path) -> LabelTable | None:
    """None for any other table, such as a run's predictions."""
    if path.name.lower() == PH2_TABLE:
        return _read_ph2(path)
    columns = peek_columns(path, {*_OTHER_COLUMNS, *LABEL_COLUMNS, "test_set"})
    if not columns.intersection(NAME_COLUMNS) or "test_set" in columns:
        return None
    table = read_rows(path, _OTHER_COLUMNS | LABEL_COLUMNS)
    diagnoses = diagnoses_in(table)
    return LabelTable(table, diagnoses) if any(diagnoses.values()) else None


def _read_ph2(path: Path) -> LabelTable:
    lines = enumerate(map(_PH2_ROW.match, path.read_text(encoding="latin-1").splitlines()), start=1)
    found = {line: match for line, match in lines if match}
    table = Table(path, ["name"], {line: {"name": match[1]} for line, match in found.items()}, {})
    return LabelTable(
        table,
        {line: (Diagnosis((_PH2_DIAGNOSES[match[2]],), str(path), True),) for line, match in found.items()},
    )


def diagnoses_in(table: Table) -> Diagnoses:
    """Empty if the table has no labels."""
    columns = [name for name in _LABEL_COLUMNS if name in table.columns][:1]
    levels = [name for name in _ISIC_LEVELS if name in table.columns]
    archive_or_atlas = columns == ["diagnosis"] and bool({"isic_id", "derm"} & {*table.columns})
    if levels and columns in ([], ["diagnosis"]):
        columns += levels
    if not columns:
        return _one_hot(table)
    public = archive_or_atlas or columns[-1] in levels
    diagnoses: Diagnoses = {}
    for line, cells in table.rows.items():
        names = tuple(cells[column] for column in columns if cells[column].lower() not in _NO_LABEL)
        diagnoses[line] = (Diagnosis(names, str(table.path), public),) if names else ()
    return diagnoses


def _one_hot(table: Table) -> Diagnoses:
    """A column of 0 and 1 for each class. Under other names than the challenges', each row has one 1."""
    others = [name for name in table.columns if name not in _OTHER_COLUMNS]
    flags = [name for name in others if all(_flag(cells[name]) is not None for cells in table.rows.values())]
    codes = [name for name in others if name in _CODES]
    if len(codes) > 1 and not set(codes) <= set(flags):
        _refuse_mistyped(table, codes)
        return {}
    ticked = {line: _ticked(cells, flags) for line, cells in table.rows.items()}
    public = len(codes) == len(_CODES) or flags == _ISIC_2017
    if flags == _ISIC_2017:
        ticked = {line: names or ["nevus"] for line, names in ticked.items()}
    elif public:
        ticked = {line: [name for name in names if name in codes] for line, names in ticked.items()}
    elif sum(map(bool, map(challenge_class, flags))) < 2 and (
        len(flags) < 2 or any(len(names) != 1 for names in ticked.values())
    ):
        return {}
    return {
        line: tuple(
            Diagnosis((table.spellings[name] if name in flags else name,), str(table.path), public)
            for name in names
            if name not in _NO_LABEL
        )
        for line, names in ticked.items()
    }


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
