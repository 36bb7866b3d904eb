"""The audit's section on annotators, tools and skills: its tables and its findings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from markupsafe import Markup

from lesion_agreement.reports.tables import html_table

HABIT_TITLES = {"size": "Area", "detail": "Detail", "distance": "Distance from the others"}
_FORMATS = {"size": "+.1%", "detail": "+.1%", "distance": "+.3f"}
_SENTENCES = {  # for an effect below zero, and above
    "size": (
        "draws lesions {:.0%} smaller than the others do",
        "draws lesions {:.0%} larger than the others do",
    ),
    "detail": (
        "draws outlines {:.1%} smoother than the others'",
        "draws outlines {:.1%} more jagged than the others'",
    ),
    "distance": (
        "agrees with the rest better than others do, by {:.2f} of Dice",
        "agrees with the rest less than others do, by {:.2f} of Dice",
    ),
}
MOST_LEVELS = 20  # of each trait are shown


def habit_overview(habits: pd.DataFrame) -> Markup:
    """From `habit_table`: a row per level, with each effect, its interval and its lesions."""

    def cell(row: pd.Series) -> str:
        effect, low, high = (format(row[name], _FORMATS[row["habit"]]) for name in ("effect", "low", "high"))
        ends = "" if pd.isna(row["low"]) else f" ({low} to {high})"
        return f"{effect}{ends}, n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{row['lesions']:,}"

    cells = habits.assign(cell=habits.apply(cell, axis="columns"))
    wide = cells.pivot_table("cell", ["trait", "level"], "habit", aggfunc="first", sort=False)
    return html_table(wide.rename(columns=HABIT_TITLES).reset_index())


def staple_overview(table: pd.DataFrame) -> Markup:
    """From `staple_table`: the commonest annotators, with each rate and its interval in one cell."""
    rows = table.nlargest(MOST_LEVELS, "masks").sort_index()
    cells = {}
    for rate in ("sensitivity", "specificity"):
        value, low, high = (
            rows[rate + end].dropna().map("{:.3f}".format).astype(str) for end in ("", "_low", "_high")
        )
        cells[rate] = value.str.cat(" (" + low + " to " + high + ")", na_rep="")
    return html_table(rows[["annotator", "masks"]].assign(**cells))


def habit_findings(habits: pd.DataFrame, n_traits: int | None = None) -> Iterator[str]:
    """For each trait and habit, the level furthest out, of those whose interval excludes zero."""
    signed = habits.assign(sign=habit_sign(habits)).dropna(subset="low")
    for trait, rows in list(signed.groupby("trait", sort=False))[:n_traits]:
        clear = rows[rows["sign"] != 0].sort_values("effect", key=np.abs, ascending=False, kind="stable")
        if clear.empty:
            yield f"No {trait} clearly differs from the others on the same images."
        for row in clear.drop_duplicates("habit").sort_index().itertuples():
            what = _SENTENCES[row.habit][row.effect > 0].format(abs(row.effect))
            yield f"{trait.capitalize()} {row.level} {what}, on {row.lesions:,} shared lesions."


def habit_sign(habits: pd.DataFrame) -> pd.Series:
    """1 or -1 where the interval lies on that side of zero, by more than rounding."""
    return (habits["low"] > 1e-9).astype(int) - (habits["high"] < -1e-9)
