"""The one reader of users' tables, as programs and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from operator import eq
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.io.spreadsheets import unescape_cell

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # as Excel saves; the first that decodes a file is taken
_SEPARATORS = ",;\t|"
_HEAD_ROWS = 50  # the header may follow this many rows of titles and notes
_HEAD_CHARACTERS = 32_000
_NUMBER = re.compile(r"\d+(\.\d+(e\+?\d\d?)?)?")


class Table(NamedTuple):
    path: Path
    columns: list[str]
    rows: dict[int, dict[str, str]]  # by line number, for messages
    spellings: dict[str, str]  # of the columns, as written
    sheet: str = ""  # its name, in a workbook


class _Header(NamedTuple):
    separator: str
    line: int
    columns: list[str]
    cells: list[str]

    def fit(self, known_columns: Collection[str]) -> int:
        return len({*self.columns}.intersection(known_columns))


def read_table(path: Path, known_columns: Collection[str], needed: Collection[str] = ()) -> pd.DataFrame:
    """The cells of `read_rows` as a data frame, whose index is the line's number."""
    table = read_rows(path, known_columns)
    if lacking := [name for name in needed if name not in table.columns]:
        raise UserError(
            f"{path} has no column {' or '.join(lacking)}. It needs {', '.join(needed)}, and has "
            f"{some_of(table.columns, 12)}."
        )
    return pd.DataFrame(list(table.rows.values()), list(table.rows), table.columns, dtype=str)


def read_rows(path: Path, known_columns: Collection[str]) -> Table:
    """Every cell as text, so that `007` and `NA` survive. Of a workbook's sheets, one must fit best.

    The header is the row with the most of `known_columns`. Its names come back in lower case, with
    underscores for spaces, and `PatientID` as a known `patient_id`. Empty rows and columns are dropped,
    and so is the apostrophe that `write_csv` puts before a formula.
    """
    sheets = _sheets(path)
    headers = {name: header for name, text in sheets.items() if (header := _find_header(text, known_columns))}
    if not headers:
        raise UserError(
            f"{path} has no header row with any of the columns {some_of(sorted(known_columns), 12)}. "
            f"It starts with {''.join(sheets.values()).strip()[:80]!r}."
        )
    by_fit = grouped(headers, lambda name: headers[name].fit(known_columns))
    name = _only_sheet(path, by_fit[max(by_fit)])
    return _table(path, sheets[name], headers[name], known_columns)


def read_any_tables(
    path: Path, known_columns: Collection[str], is_data: Callable[[str], bool]
) -> Iterator[Table]:
    """The table of a file, or of each sheet of a workbook. Their columns may all be unknown."""
    for name, text in _sheets(path).items():
        header = _find_header(text, known_columns)
        if not header or (header.fit(known_columns) < 2 and any(map(is_data, header.cells))):
            header = _first_full_row(text, is_data)
        yield _table(path, text, header, known_columns)._replace(sheet=name)


def _first_full_row(text: str, is_data: Callable[[str], bool]) -> _Header:
    """If a cell of that row `is_data`, the table has no header, and its columns are numbered."""
    heads = [(separator, list(_head(text, separator))) for separator in _SEPARATORS]
    separator, rows = max(heads, key=lambda head: sum(len(cells) > 1 for _, cells in head[1]))
    # pandas leaves the first column unnamed.
    line, cells = max(rows, key=lambda row: (sum(map(bool, row[1][1:])), any(row[1])), default=(0, []))
    if any(map(is_data, cells)):
        line, cells = 0, [f"column_{number + 1}" for number in range(max(len(cells) for _, cells in rows))]
    return _Header(separator, line, list(map(_column_name, cells)), cells)


def _table(path: Path, text: str, header: _Header, known_columns: Collection[str]) -> Table:
    named = {name: index for index, name in enumerate(header.columns) if name}
    for name in named:
        if name in known_columns and header.columns.count(name) > 1:
            raise UserError(f"{path} has several columns named {name!r}. Keep one.")
    rows, width, bare_names = {}, len(header.columns), list(map(bare_name, header.columns))
    limit = csv.field_size_limit(len(text))  # an outline is one long cell
    try:
        for line, cells in _records(text, header.separator, strict=True):
            # Tables that were pasted together repeat their header.
            is_header = len(cells) == width and all(map(eq, map(bare_name, cells), bare_names))
            if line <= header.line or not any(cells) or is_header:
                continue
            if any(cells[width:]):
                raise UserError(
                    f"{path}, line {line}: {len(cells)} cells under {width} columns. "
                    f"Put quotes around a value that holds {header.separator!r}."
                )
            cells += [""] * (width - len(cells))
            rows[line] = {name: unescape_cell(cells[index]) for name, index in named.items()}
    except csv.Error as error:
        line = max(rows, default=header.line)
        raise UserError(f"{path} has a broken quote after line {line} ({error}). Close it.") from error
    finally:
        csv.field_size_limit(limit)
    return Table(path, list(named), rows, {name: header.cells[index] for name, index in named.items()})


def peek_columns(path: Path, known_columns: Collection[str]) -> set[str]:
    """Which of `known_columns` a file has, in any of its sheets."""
    headers = filter(None, (_find_header(text, known_columns) for text in _sheets(path).values()))
    return {name for header in headers for name in header.columns if name in known_columns}


def read_text(path: Path) -> str:
    """The text of a file, or a workbook's only sheet as CSV."""
    sheets = _sheets(path)
    return sheets[_only_sheet(path, list(sheets))]


def _only_sheet(path: Path, names: list[str]) -> str:
    if len(names) > 1:
        raise UserError(f"{path} has the sheets {some_of(names)}. Save the one that is meant by itself.")
    return names[0]


def _sheets(path: Path) -> dict[str, str]:
    """A workbook's filled sheets as CSV, by name. A text file is one sheet without a name."""
    try:
        contents = path.read_bytes()
        if path.suffix.lower() == ".xlsx":
            book = pd.read_excel(io.BytesIO(contents), None, header=None, dtype=str, keep_default_na=False)
            texts = {str(name): sheet.to_csv(header=False, index=False) for name, sheet in book.items()}
            return {name: text for name, text in texts.items() if text.strip()} or {"": ""}
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, KeyError, SyntaxError, ImportError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read the workbook {path}. Save it again, without a password.") from error
    readings = charset_normalizer.from_bytes(contents, threshold=100, cp_isolation=_ENCODINGS)
    if not readings:
        raise UserError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    return {"": str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))}


@lru_cache(maxsize=1024)
def plain(cell: str) -> str:
    """`P1` and `p1`, or `012`, `12` and `12.0`, are the same after a trip through a spreadsheet."""
    cell = unicodedata.normalize("NFKC", cell).casefold()
    return f"{Decimal(cell).normalize():f}" if _NUMBER.fullmatch(cell) else cell


def numbers_in(cells: pd.Series) -> pd.Series:
    """Parse numbers whose decimal mark is a point or a comma. Other text becomes NaN."""
    digits = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    # Python's parser is exact, unlike pandas'.
    return digits.where(pd.to_numeric(digits, errors="coerce").notna(), "nan").map(float).astype(float)


def with_numbers(table: pd.DataFrame, columns: Collection[str]) -> pd.DataFrame:
    """Parse these columns with `numbers_in`. One that the table lacks is NaN."""
    return table.assign(**{name: numbers_in(table[name]) if name in table else math.nan for name in columns})


def _records(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, [cell.rstrip("\0").strip() for cell in cells]) for cells in reader)


def _head(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    return islice(_records(text[:_HEAD_CHARACTERS], separator), _HEAD_ROWS)


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


@lru_cache(maxsize=1024)
def bare_name(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _find_header(text: str, known_columns: Collection[str]) -> _Header | None:
    spelled = {bare_name(name): name for name in sorted(known_columns)}
    headers = [
        _Header(mark, line, [spelled.get(bare_name(cell)) or _column_name(cell) for cell in cells], cells)
        for mark in _SEPARATORS
        for line, cells in _head(text, mark)
    ]
    best = max(headers, key=lambda header: header.fit(known_columns), default=None)
    return best if best and best.fit(known_columns) else None
