"""CSV files in which users' text stays text, also in a spreadsheet."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from lesion_agreement.io.atomic import replacing

# Apostrophes before the sign count too, so that removing the one we add always restores the text.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def escape_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape_cell(value: Any) -> Any:
    """The inverse of `escape_cell`."""
    return value[1:] if isinstance(value, str) and value[:1] == "'" and _FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the columns, not the index, at full precision and safe to open in a spreadsheet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        _map_text(table, escape_cell).to_csv(partial, index=False, errors="replace")


def read_csv(path: Path, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """Read what `write_csv` wrote. Only an empty cell is missing, and `text_columns` keep ids like 007."""
    as_text = {escape_cell(name): str for name in text_columns}
    table = pd.read_csv(path, converters=as_text, keep_default_na=False, na_values=[""])
    return _map_text(table, unescape_cell)


def _map_text(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    changed = table.copy()
    for position, (_, column) in enumerate(table.items()):  # a user's names may repeat one of ours
        if not is_numeric_dtype(column):
            changed.isetitem(position, column.map(change))
    return changed.rename(columns=change)
