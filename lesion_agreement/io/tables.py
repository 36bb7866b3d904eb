"""The one reader of users' tables, as programs and spreadsheets save them."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator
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
    return _table(path, text, header, known_columns)


def read_any_rows(path: Path, known_columns: Collection[str], is_data: Callable[[str], bool]) -> Table:
    """As `read_rows`, for a table whose columns may all be unknown.

    Its header is then its first full row, unless a cell of that `is_data`: then the columns are numbered.
    """
    text = read_text(path)
    header = _find_header(text, known_columns)
    if header and (len({*header.columns} & {*known_columns}) > 1 or not any(map(is_data, header.cells))):
        return _table(path, text, header, known_columns)
    heads = [(separator, list(_head(text, separator))) for separator in _SEPARATORS]
    separator, rows = max(heads, key=lambda head: sum(len(cells) > 1 for _, cells in head[1]))
    # pandas leaves the first column unnamed.
    line, cells = max(rows, key=lambda row: (sum(map(bool, row[1][1:])), any(row[1])), default=(0, []))
    if any(map(is_data, cells)):
        line, cells = 0, [f"column_{number + 1}" for number in range(max(len(cells) for _, cells in rows))]
    return _table(path, text, _Header(separator, line, list(map(_column_name, cells)), cells), known_columns)


def _table(path: Path, text: str, header: _Header, known_columns: Collection[str]) -> Table:
    named = {name: index for index, name in enumerate(header.columns) if name}
    for name in named:
        if name in known_columns and header.columns.count(name) > 1:
            raise UserError(f"{path} has several columns named {name!r}. Keep one.")
    width = len(header.columns)
    rows = {}
    limit = csv.field_size_limit(len(text))  # an outline is one long cell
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
    finally:
        csv.field_size_limit(limit)
    return Table(path, list(named), rows, {name: header.cells[index] for name, index in named.items()})


def peek_columns(path: Path, known_columns: Collection[str]) -> set[str]:
    """Which of `known_columns` a file has. It may be any file that lies in a data folder."""
    header = _find_header(peek_text(path), known_columns)
    return set(header.columns) & set(known_columns) if header else set()


def peek_text(path: Path) -> str:
    """The ASCII in a file's start. A table in another encoding shows here, and is refused when read."""
    if _is_workbook(path):
        return _workbook_text(path)
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_CHARACTERS).decode("ascii", "ignore").replace("\0", "")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _workbook_text(path: Path) -> str:
    """Its one table as CSV. A sheet with a single column beside it holds notes."""
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
    except (OSError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read the workbook {path}: {error}. Save it again, or as CSV.") from error
    filled = {name: sheet for name, sheet in sheets.items() if sheet.shape[1] > 0}
    tables = {name: sheet for name, sheet in filled.items() if sheet.shape[1] > 1} or filled
    if len(tables) > 1:
        raise UserError(
            f"{path} has the sheets {some_of(tables)}. Save each that matters as a file of its own."
        )
    return "".join(sheet.to_csv(header=False, index=False) for sheet in tables.values())


def read_text(path: Path) -> str:
    if _is_workbook(path):
        return _workbook_text(path)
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


def _head(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    return islice(_records(text[:_HEAD_CHARACTERS], separator), _HEAD_ROWS)


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


@lru_cache(maxsize=1024)
def bare_name(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _is_repeat(cells: list[str], header: _Header) -> bool:
    """Tables that were pasted together repeat their header."""
    if bare_name(cells[-1]) != bare_name(header.columns[-1]):
        return False
    pairs = zip(cells, header.columns, strict=False)
    return len(cells) == len(header.columns) and all(
        bare_name(cell) == bare_name(name) for cell, name in pairs
    )


def _find_header(text: str, known_columns: Collection[str]) -> _Header | None:
    known = set(known_columns)
    spelled = {bare_name(name): name for name in sorted(known)}
    candidates = [
        _Header(
            separator, line, [spelled.get(bare_name(cell)) or _column_name(cell) for cell in cells], cells
        )
        for separator in _SEPARATORS
        for line, cells in _head(text, separator)
    ]
    return max(
        (header for header in candidates if known.intersection(header.columns)),
        key=lambda header: len(known.intersection(header.columns)),
        default=None,
    )
