"""The one reader of users' CSV tables, as programs and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lesion_agreement.errors import UserError, some_of

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50  # the header may follow this many rows of titles and notes
_HEAD_CHARACTERS = 32_000
_NUMBER = re.compile(r"\d+(\.\d+(e\+?\d\d?)?)?")


class Table(NamedTuple):
    path: Path
    columns: list[str]
    rows: dict[int, dict[str, str]]  # by line number, for messages
    spellings: dict[str, str]  # of the columns, as written


class _Header(NamedTuple):
    separator: str
    line: int
    columns: list[str]
    cells: list[str]


def read_table(path: Path, known_columns: Collection[str]) -> pd.DataFrame:
    """Every cell as text, so that `007` and `NA` survive.

    The header is the row with the most of `known_columns`. Its names come back in lower case, with
    underscores for spaces, and `PatientID` as a known `patient_id`. Empty rows and columns are dropped.
    """
    table = read_rows(path, known_columns)
    return pd.DataFrame(list(table.rows.values()), columns=table.columns, dtype=str)


def read_rows(path: Path, known_columns: Collection[str]) -> Table:
    """As `read_table`, with the line that each row is on."""
    text = read_text(path)
    header = _find_header(text, known_columns)
    if header is None:
        raise UserError(
            f"{path} has no header row with any of the columns {some_of(sorted(known_columns), 12)}. "
            f"It starts with {text.strip()[:80]!r}."
        )
    named = {name: index for index, name in enumerate(header.columns) if name}
    for name in named:
        if name in known_columns and header.columns.count(name) > 1:
            raise UserError(f"{path} has several columns named {name!r}. Keep one.")
    width = len(header.columns)
    rows = {}
    try:
        for line, cells in _records(text, header.separator, strict=True):
            if line <= header.line or not any(cells) or _is_repeat(cells, header):
                continue
            if any(cells[width:]):
                raise UserError(
                    f"{path}, line {line}: {len(cells)} cells under {width} columns. "
                    f"Put quotes around a value that holds {header.separator!r}."
                )
            cells += [""] * (width - len(cells))
            rows[line] = {name: cells[index] for name, index in named.items()}
    except csv.Error as error:
        line = max(rows, default=header.line)
        raise UserError(f"{path} has a broken quote after line {line} ({error}). Close it.") from error
    return Table(path, list(named), rows, {name: header.cells[index] for name, index in named.items()})


def peek_columns(path: Path, known_columns: Collection[str]) -> set[str]:
    """Which of `known_columns` a file has. It may be any file that lies in a data folder."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_CHARACTERS)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    # Column names are ASCII: a table in the wrong encoding is noticed here, and refused when it is read.
    header = _find_header(head.decode("ascii", "ignore").replace("\0", ""), known_columns)
    return set(header.columns) & set(known_columns) if header else set()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from error


@lru_cache(maxsize=1024)
def plain(cell: str) -> str:
    """`P1` and `p1`, or `012`, `12` and `12.0`, are the same after a trip through a spreadsheet."""
    cell = unicodedata.normalize("NFKC", cell).casefold()
    return f"{Decimal(cell).normalize():f}" if _NUMBER.fullmatch(cell) else cell


def _records(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict
    )
    return ((reader.line_num, [cell.rstrip("\0").strip() for cell in cells]) for cells in reader)


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


def _bare(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _is_repeat(cells: list[str], header: _Header) -> bool:
    """Tables that were pasted together repeat their header."""
    pairs = zip(cells, header.columns, strict=False)
    return len(cells) == len(header.columns) and all(_bare(cell) == _bare(name) for cell, name in pairs)


def _find_header(text: str, known_columns: Collection[str]) -> _Header | None:
    known = set(known_columns)
    spelled = {_bare(name): name for name in sorted(known)}
    candidates = [
        _Header(separator, line, [spelled.get(_bare(cell)) or _column_name(cell) for cell in cells], cells)
        for separator in _SEPARATORS
        for line, cells in islice(_records(text[:_HEAD_CHARACTERS], separator), _HEAD_ROWS)
    ]
    return max(
        (header for header in candidates if known.intersection(header.columns)),
        key=lambda header: len(known.intersection(header.columns)),
        default=None,
    )
