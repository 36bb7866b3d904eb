"""Tables as CSV, LaTeX and HTML, in which users' text stays text and numbers stay numbers."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from lesion_agreement.io.spreadsheets import read_csv, write_csv  # noqa: F401  (users read tables with this)
from lesion_agreement.reports.page import render
from lesion_agreement.scoring.subgroups import range_text

# Per column: a format such as ".1%", or a function. Others show as 1,234 or 0.123.
Formats = Mapping[str, str | Callable[[Any], str]]

_WIDEST_CELL = 40  # letters, as in base.css
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}  # options of the row break before them, or a ligature
    | dict.fromkeys("\r\n", " ")
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",  # noqa: RUF001
        "−": "$-$",  # noqa: RUF001
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "²": "$^2$",
    }
    # pdflatex sets Greek only as mathematics.
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθκμνξπρστφχψω"}
    | {"λ": r"$\lambda$", "Δ": r"$\Delta$"}
)


def latex_table(table: pd.DataFrame, formats: Formats | None = None) -> str:
    """A `tabular` that needs only the booktabs package."""
    numeric = _numeric_columns(table)
    header = " & ".join(latex_text(str(name)) for name in table.columns)
    rows = [
        " & ".join(
            re.sub("^-", "$-$", latex_text(cell)) if is_number else latex_text(cell)
            for cell, is_number in zip(row, numeric, strict=True)
        )
        for row in _shown_rows(table, formats)
    ]
    alignment = "".join("r" if is_number else "l" for is_number in numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", rf"{header} \\", r"\midrule"]
    return "\n".join([*lines, *(rf"{row} \\" for row in rows), r"\bottomrule", r"\end{tabular}", ""])


def html_table(table: pd.DataFrame, formats: Formats | None = None) -> Markup:
    """A `<table>` with numbers aligned to the right, whose type shrinks on paper until every column fits."""
    kinds = ["number" if is_number else "text" for is_number in _numeric_columns(table)]
    rows = _shown_rows(table, formats)
    letters = 0  # across the table when its lines are broken wherever they can be
    for kind, header, *cells in zip(kinds, table.columns, *rows, strict=True):
        unbroken = [*str(header).split(), *(cells if kind == "number" else " ".join(cells).split(" "))]
        letters += min(max(map(len, unbroken), default=0), _WIDEST_CELL) + 2
    return render("table.html", kinds=kinds, headers=table.columns, rows=rows, letters=letters)


def save_table(table: pd.DataFrame, stem: Path, formats: Formats | None = None) -> Markup:
    """Write `<stem>.csv` at full precision and `<stem>.tex` as shown, and return the table for a page."""
    write_csv(table, Path(f"{stem}.csv"))
    Path(f"{stem}.tex").write_text(latex_table(table, formats), encoding="utf-8", errors="replace")
    return html_table(table, formats)


def interval_text(ends: pd.DataFrame, style: Callable[[float], str]) -> pd.Series:
    """Write two columns as `[low, high]`, in the rows that have them."""
    low, high = (column.map(style).astype(str) for _, column in ends.dropna().items())
    return "[" + low + ",\N{NO-BREAK SPACE}" + high + "]"


def with_intervals(figures: pd.DataFrame, style: Callable[[float], str]) -> pd.Series:
    """Write three columns as `value [low, high]`, or as much of that as a row has."""
    values = figures.iloc[:, 0].dropna().map(style).astype(str)
    return values.str.cat(interval_text(figures.iloc[:, 1:], style), " ", "").str.strip()


def subgroups_table(
    rows: pd.DataFrame, scores: Mapping[str, tuple[str, Callable[[float], str]]]
) -> pd.DataFrame:
    """Show the rows of a `subgroups.csv`. `scores` has the heading and the style of each that is wanted."""
    shown = {
        "Subgroup": rows["by"] + ": " + rows["level"],
        "Range": range_text(rows),
        "Images": rows["n_images"],
    }
    for name, (heading, style) in scores.items():
        if name in rows:
            shown[heading] = with_intervals(rows[[name, f"{name}_low", f"{name}_high"]], style)
    return pd.DataFrame(shown).dropna(axis=1, how="all")


def _numeric_columns(table: pd.DataFrame) -> list[bool]:
    return [is_numeric_dtype(dtype) and not is_bool_dtype(dtype) for dtype in table.dtypes]


def _shown_rows(table: pd.DataFrame, formats: Formats | None) -> list[list[str]]:
    styles = [(formats or {}).get(name) for name in table.columns]
    return [list(map(_shown, row, styles)) for row in table.itertuples(index=False, name=None)]


def _shown(value: Any, style: str | Callable[[Any], str] | None) -> str:
    if pd.isna(value):
        return ""
    if callable(style):
        return style(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return format(value, style or ("," if isinstance(value, Integral) else ".3f"))


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))
