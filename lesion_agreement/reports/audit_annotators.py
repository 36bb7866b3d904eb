"""The audit's section on annotators, tools and skills: its tables, its figure and its findings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lesion_agreement.data.agreement.annotators import HABITS
from lesion_agreement.reports.figures import PALETTE, WIDTH, house_style
from lesion_agreement.reports.tables import html_table

_TITLES = {"size": "Area", "detail": "Detail", "distance": "Distance from the others"}
_AXES = {"size": "smaller | larger", "detail": "smoother | more detailed", "distance": "closer | further"}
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
_PLOTTED = 20  # levels of each trait


def habit_overview(habits: pd.DataFrame) -> Markup:
    """From `habit_table`: a row per level, with each effect, its interval and its lesions."""

    def cell(row: pd.Series) -> str:
        effect, low, high = (format(row[name], _FORMATS[row["habit"]]) for name in ("effect", "low", "high"))
        ends = "" if pd.isna(row["low"]) else f" ({low} to {high})"
        return f"{effect}{ends}, n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{row['lesions']:,}"

    cells = habits.assign(cell=habits.apply(cell, axis="columns"))
    wide = cells.pivot_table("cell", ["trait", "level"], "habit", aggfunc="first", sort=False)
    return html_table(wide.rename(columns=_TITLES).reset_index())


def staple_overview(table: pd.DataFrame) -> Markup:
    """From `staple_table`: the commonest annotators, with each rate and its interval in one cell."""
    rows = table.nlargest(_PLOTTED, "masks").sort_index()
    cells = {}
    for rate in ("sensitivity", "specificity"):
        value, low, high = (
            rows[rate + end].dropna().map("{:.3f}".format).astype(str) for end in ("", "_low", "_high")
        )
        cells[rate] = value.str.cat(" (" + low + " to " + high + ")", na_rep="")
    return html_table(rows[["annotator", "masks"]].assign(**cells))


@house_style()
def plot_habits(habits: pd.DataFrame) -> Figure:
    """From `habit_table`: a panel per habit, a line per level. Intervals that exclude zero are coloured."""
    levels = habits.groupby(["trait", "level"], sort=False)["lesions"].max()
    levels = levels[levels.groupby("trait").rank(method="first", ascending=False) <= _PLOTTED]
    traits = levels.index.get_level_values("trait")
    places = pd.Series(np.arange(len(levels)) + 0.7 * traits.factorize()[0], levels.index, name="place")
    shown = habits.join(places, on=["trait", "level"], how="inner")
    shown = shown.assign(color=np.where(_sign(shown) != 0, PALETTE[0], "#8a939c"))
    present = [habit for habit in HABITS if habit in set(shown["habit"])]
    figure = Figure(figsize=(WIDTH, 1.1 + 0.24 * (places.max() + 1)))
    panels = figure.subplots(1, len(present), squeeze=False)[0]
    for axes, habit in zip(panels, present, strict=True):
        rows = shown[shown["habit"] == habit]
        axes.axvline(0, color="0.2", linewidth=0.8)
        axes.hlines(rows["place"], rows["low"], rows["high"], colors=rows["color"].tolist())
        axes.scatter(rows["effect"], rows["place"], s=18, c=rows["color"].tolist(), zorder=3)
        axes.set(title=_TITLES[habit], xlabel=_AXES[habit], ylim=(places.max() + 0.7, -0.7), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if habit != "distance":
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_yticks(places, [f"{trait} {level[:24]}" for trait, level in places.index])
    return figure


def habit_findings(habits: pd.DataFrame, n_traits: int | None = None) -> Iterator[str]:
    """For each trait and habit, the level furthest out, of those whose interval excludes zero."""
    signed = habits.assign(sign=_sign(habits)).dropna(subset="low")
    for trait, rows in list(signed.groupby("trait", sort=False))[:n_traits]:
        clear = rows[rows["sign"] != 0].sort_values("effect", key=np.abs, ascending=False, kind="stable")
        if clear.empty:
            yield f"No {trait} clearly differs from the others on the same images."
        for row in clear.drop_duplicates("habit").sort_index().itertuples():
            what = _SENTENCES[row.habit][row.effect > 0].format(abs(row.effect))
            yield f"{trait.capitalize()} {row.level} {what}, on {row.lesions:,} shared lesions."


def _sign(habits: pd.DataFrame) -> pd.Series:
    """1 or -1 where the interval lies on that side of zero, by more than rounding."""
    return (habits["low"] > 1e-9).astype(int) - (habits["high"] < -1e-9)
