"""The figures of a study. Call these inside `house_style()`."""

import textwrap
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lesion_agreement.reports.figures import PALETTE, WIDTH
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.factors import ordered
from lesion_agreement.study.outcomes import describe
from lesion_agreement.study.wording import difference_unit, renamed, side_names, test_set_name

Panel = tuple[str, pd.DataFrame, str]  # the title, the rows, and the factor along x
_INK = "#1d2530"
_PANELS_PER_ROW = 4


def interaction_figure(analysis: Analysis) -> Figure:
    """Plot each factor against the test sets."""
    design = analysis.design.complete
    rows = design.rows[design.rows["test_conditioning"] == design.conditioning]
    names = design.factors.names or ["seed"]
    return _plot(analysis, [("", _matched(analysis, rows, name), name) for name in names], "test_set")


def _matched(analysis: Analysis, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Keep the other factors' combinations that every level has, so that their effects do not show."""
    factors, rows = analysis.design.own.factors, rows[rows[name] != ""]
    others = [other for other in factors.names if other not in (name, *factors.nested_in(name))]
    complete = rows.groupby([*others, "test_conditioning"])[name].transform("nunique") == rows[name].nunique()
    return rows[complete] if complete.any() else rows


def paper_figures(analysis: Analysis) -> Iterator[tuple[str, Figure]]:
    """Plot the paper's Figures 4 and 5. The latter is of the selected samples, where the study has them."""
    factors, rows = analysis.design.own.factors.names, analysis.design.complete.rows

    def plot(shown: pd.DataFrame, x: str, hue: str) -> Figure:
        parts = shown.groupby("test_conditioning", sort=False)
        return _plot(analysis, [(f"test conditioning: {name}", part, x) for name, part in parts], hue)

    if "training_set" in factors and len(factors) > 1:
        x, hue = (
            ("conditioning", "training_set") if "conditioning" in factors else ("training_set", "test_set")
        )
        yield "selection", plot(rows, x, hue)
    if "conditioning" in factors and len(factors) > 1:
        best = rows[rows["training_set"] == "best"] if "training_set" in rows else rows
        yield (
            "conditioning",
            plot(best if best["conditioning"].nunique() > 1 else rows, "conditioning", "test_set"),
        )


def contrast_figure(analysis: Analysis, contrasts: pd.DataFrame) -> Figure:
    """Plot each difference by test set or subgroup. Without replicates, its interval is over the images."""
    measure, over = analysis.results.measure, "" if contrasts["low"].notna().any() else "images_"
    level, reference = (side_names(analysis, contrasts, side).str[:70] for side in ("level", "reference"))
    hues = contrasts["test_set"].map(lambda name: f"on {test_set_name(analysis, name)}")
    labels = level + "\nvs " + reference
    if "by" in contrasts:
        labels, hues = labels + ",\n" + hues, contrasts["by"] + ": " + contrasts["subgroup"]
    (places, labels), (shifts, names) = labels.factorize(), hues.factorize()
    places = places + 0.7 * ((shifts + 0.5) / len(names) - 0.5)
    colors = dict(zip(names, cycle(PALETTE)))
    figure = Figure(figsize=(WIDTH, 0.9 + (0.3 + 0.1 * len(names)) * len(labels)))
    axes, own = figure.subplots(), hues.map(colors)
    axes.axvline(0, color=_INK, linewidth=0.8, zorder=1)
    axes.hlines(places, contrasts[f"{over}low"], contrasts[f"{over}high"], own.tolist(), linewidth=2)
    filled = own.where(contrasts["established"], "white").tolist()
    axes.scatter(contrasts["difference"], places, c=filled, edgecolors=own.tolist(), linewidth=1.5, zorder=3)
    axes.set_yticks(range(len(labels)), labels)
    unit = "; ".join(filter(None, [difference_unit(analysis) or "its own units", measure.direction]))
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=f"Difference in {measure.label} ({unit})")
    axes.grid(axis="y", visible=False)
    _legend(figure, colors)
    return figure


def learning_figure(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> Figure:
    """A line per run folder from its `metrics.csv`, coloured by the first factor."""
    design, folders = analysis.design.own, analysis.results.folders
    key = (design.factors.names or ["seed"])[0]
    levels = {each.name: design.runs[key][run] for run in design.runs.index for each in folders[run]}
    figure, colors = Figure(), _colors(design.runs[key])
    columns = _curve_labels(curves)
    style = {"linewidth": 1.5} if len(curves) < 10 else {"linewidth": 0.8, "alpha": 0.55}
    panels = figure.subplots(1, len(columns), squeeze=False).flat
    for axes, (column, label) in zip(panels, columns.items(), strict=True):
        for run, curve in curves.items():
            values = pd.to_numeric(curve.reindex(columns=[column])[column], errors="coerce")
            marker = "." if len(curve) < 4 else ""
            axes.plot(curve["epoch"] + 1, values, color=colors[levels[run]], marker=marker, **style)
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(figure, colors, lambda level: f"{design.shown(key)}: {renamed(analysis, level, key)}")
    return figure


def _curve_labels(curves: dict[str, pd.DataFrame]) -> dict[str, str]:
    """The training loss, and the first two other figures that tell how the training went."""
    labels = {"train_loss": "Training loss"}
    for column in (column for curve in curves.values() for column in curve):
        if column.startswith("val_"):
            labels[column] = f"Validation {describe(column.removeprefix('val_')).label}".replace("_", " ")
        elif column == "discriminator_loss":
            labels[column] = "Discriminators' loss"
    return dict(islice(labels.items(), 3))


def _plot(analysis: Analysis, panels: list[Panel], hue: str) -> Figure:
    """Draw the results as points, and join their means with a line for each level of `hue`."""
    n_columns = min(len(panels), _PANELS_PER_ROW)
    n_rows = ceil(len(panels) / n_columns)
    figure = Figure(figsize=(WIDTH, 0.5 + 3.3 * n_rows))
    grid = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False)
    colors = _colors(analysis.design.rows[hue])
    for axes, (title, rows, x) in zip(grid.flat, panels, strict=False):
        _draw(analysis, axes, rows, x, hue, crowded=n_columns > 2)
        xlabel = "training conditioning" if x == "conditioning" else analysis.design.shown(x)
        axes.set(title=title, xlabel=xlabel, ylabel=analysis.results.measure.label)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    _legend(figure, colors, lambda level: f"{hue}: {renamed(analysis, level, hue)}")
    return figure


def _draw(analysis: Analysis, axes: Axes, rows: pd.DataFrame, x: str, hue: str, crowded: bool) -> None:
    levels, colors = ordered(rows[x]), _colors(analysis.design.rows[hue])
    for level, own in rows.groupby(hue):
        places = own[x].map(levels.index)
        spread = 0.07 if places.duplicated().any() else 0
        jittered = places + np.random.default_rng(0).uniform(-spread, spread, len(own))
        axes.scatter(jittered, own["score"], s=14, alpha=0.45, linewidth=0, color=colors[level])
        axes.plot(own["score"].groupby(places).mean(), "o-", linewidth=2, color=colors[level])
    names = [renamed(analysis, level, x) for level in levels]
    slanted = sum(map(len, names)) > (24 if crowded else 45)
    labels = [textwrap.fill(name, 24, max_lines=2) for name in names]
    axes.set_xticks(range(len(levels)), labels, rotation=30 * slanted, ha="right" if slanted else "center")
    axes.set_xlim(-0.4, len(levels) - 0.6)
    axes.grid(axis="x", visible=False)


def _colors(levels: pd.Series) -> dict[str, str]:
    return dict(zip(ordered(levels), cycle(PALETTE)))


def _legend(figure: Figure, colors: dict[str, str], label: Callable[[str], str] = str) -> None:
    handles = [Line2D([], [], color=color, linewidth=2) for color in colors.values()]
    labels = [textwrap.fill(label(level), 40, max_lines=2) for level in colors]
    n_columns = max(1, 110 // (max(map(len, labels)) + 2))
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), n_columns))
