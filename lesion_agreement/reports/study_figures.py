"""The figures of a study. Call these inside `house_style()`."""

import textwrap
from itertools import cycle, islice

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from lesion_agreement.reports.figures import PALETTE, WIDTH
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.factors import ordered
from lesion_agreement.study.outcomes import describe
from lesion_agreement.study.verdicts import is_established
from lesion_agreement.tasks import SEGMENTATION, Outcome

Panel = tuple[str, pd.DataFrame, str]  # the title, the rows, and the factor along x
_INK = "#1d2530"
_DASHES = ((4, 2), (1, 1.5), (5, 1.5, 1, 1.5), (8, 3), (2, 3))
_GREY = "#8a939c"
_PANELS_PER_ROW = 4


def interaction_figure(analysis: Analysis) -> Figure:
    """Plot each factor against the test sets, or a lone factor under each test conditioning."""
    design = analysis.design
    if len(names := design.factors.names or ["seed"]) == 1:
        return _plot(analysis, _by_test_conditioning(analysis, design.rows, names[0]), "test_set")
    rows = design.rows[design.rows["test_conditioning"] == design.test_conditionings[0]]
    return _plot(analysis, [("", _matched(analysis, rows, name), name) for name in names], "test_set")


def _matched(analysis: Analysis, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Keep the other factors' combinations that every level has, so that their effects do not show."""
    factors, rows = analysis.design.factors, rows[rows[name] != ""]
    others = [other for other in factors.names if other not in (name, *factors.nested_in(name))]
    complete = rows.groupby([*others, "test_conditioning"])[name].transform("nunique") == rows[name].nunique()
    return rows[complete] if complete.any() else rows


def selection_figure(analysis: Analysis) -> Figure:
    """The paper's Figure 4."""
    conditioned = "conditioning" in analysis.design.factors.names
    x, hue = ("conditioning", "training_set") if conditioned else ("training_set", "test_set")
    return _plot(analysis, _by_test_conditioning(analysis, analysis.design.rows, x), hue)


def conditioning_figure(analysis: Analysis, rows: pd.DataFrame) -> Figure:
    """The paper's Figure 5."""
    return _plot(analysis, _by_test_conditioning(analysis, rows, "conditioning"), "test_set")


def contrast_figure(analysis: Analysis, contrasts: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(WIDTH, 1.1 + 0.36 * len(contrasts)))
    axes, measure = figure.subplots(), analysis.results.measure
    over = next((over for over in ("", "images_") if contrasts[f"{over}low"].notna().any()), "")
    colors = np.where(is_established(analysis, contrasts), PALETTE[0], _GREY).tolist()
    axes.hlines(
        range(len(contrasts)), contrasts[f"{over}low"], contrasts[f"{over}high"], colors, linewidth=2.5
    )
    labels = contrasts["factor"] + ": " + contrasts["level"] + " vs " + contrasts["reference"]
    unit = "; ".join(filter(None, ["points" if measure.is_share else "its own units", measure.direction]))
    _draw_differences(axes, contrasts["difference"], labels, f"Difference in {measure.label} ({unit})")
    return figure


def ceiling_figure(rows: pd.DataFrame, measure: Outcome) -> Figure:
    figure = Figure(figsize=(WIDTH, 0.8 + 0.36 * len(rows)))
    axes = figure.subplots()
    axes.hlines(range(len(rows)), rows["low"], rows["high"], color=PALETTE[1], linewidth=2.5)
    labels = rows["configuration"] + (", on " + rows["test_set"] if rows["test_set"].nunique() > 1 else "")
    _draw_differences(axes, rows["difference"], labels, f"Model minus annotator, {measure.label} (points)")
    return figure


def _draw_differences(axes: Axes, differences: pd.Series, labels: pd.Series, xlabel: str) -> None:
    places = np.arange(len(differences))
    axes.axvline(0, color=_INK, linewidth=0.8, zorder=1)
    axes.plot(differences, places, "D", color=_INK, markersize=5)
    axes.set_yticks(places, [textwrap.fill(label, 55, max_lines=2) for label in labels])
    axes.set(ylim=(len(places) - 0.5, -0.5), xlabel=xlabel)
    axes.grid(axis="y", visible=False)


def learning_figure(curves: dict[str, pd.DataFrame], levels: pd.Series) -> Figure:
    """A line per run from its `metrics.csv`, coloured by its entry in `levels`."""
    figure, colors = Figure(), _colors(levels)
    columns = _curve_labels(curves)
    style = {"linewidth": 1.5} if len(curves) < 10 else {"linewidth": 0.8, "alpha": 0.55}
    for axes, (column, label) in zip(
        figure.subplots(1, len(columns), squeeze=False).flat, columns.items(), strict=True
    ):
        for run, curve in curves.items():
            values = pd.to_numeric(curve.reindex(columns=[column])[column], errors="coerce")
            marker = "." if len(curve) < 4 else ""
            axes.plot(curve["epoch"] + 1, values, color=colors[levels[run]], marker=marker, **style)
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(
        figure,
        {f"{levels.name}: {level}": {"color": color, "linewidth": 2} for level, color in colors.items()},
    )
    return figure


def residual_figure(residuals: pd.DataFrame, measure: Outcome) -> Figure:
    figure = Figure(figsize=(WIDTH, 2.9))
    against_fit, quantiles = figure.subplots(1, 2)
    against_fit.axhline(0, color=_INK, linewidth=0.8)
    against_fit.plot(residuals["fitted"], residuals["residual"], "o", markersize=4, alpha=0.7)
    against_fit.set(
        xlabel="Fitted mean score of a run",
        ylabel="Residual (points)" if measure.is_share else "Residual",
    )
    expected = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    quantiles.axline((0, 0), slope=1, color=_INK, linewidth=0.8)
    quantiles.plot(expected, residuals["standardized"].sort_values(), "o", markersize=4, alpha=0.7)
    quantiles.set(xlabel="Normal quantile", ylabel="Standardized residual")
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


def _by_test_conditioning(analysis: Analysis, rows: pd.DataFrame, x: str) -> list[Panel]:
    if analysis.results.task != SEGMENTATION:
        return [("", rows, x)]
    return [
        (f"test conditioning: {name}", part, x)
        for name, part in rows.groupby("test_conditioning", sort=False)
    ]


def _plot(analysis: Analysis, panels: list[Panel], hue: str) -> Figure:
    """Draw results as points, means per test set as dashed lines, and means over them as solid lines."""
    n_columns = min(len(panels), _PANELS_PER_ROW)
    n_rows = -(-len(panels) // n_columns)
    figure = Figure(figsize=(WIDTH, 0.5 + 3.3 * n_rows))
    grid = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False)
    test_sets = analysis.design.test_sets
    colors = _colors(analysis.design.rows[hue])
    dashes = dict(zip(test_sets, cycle(_DASHES if hue != "test_set" else _DASHES[:1])))
    for axes, (title, rows, x) in zip(grid.flat, panels, strict=False):
        _draw(axes, rows, x, hue, colors, dashes, crowded=n_columns > 2)
        xlabel = "training conditioning" if x == "conditioning" else analysis.design.shown(x)
        axes.set(title=title, xlabel=xlabel, ylabel=analysis.results.measure.label)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    entries: dict[str, dict] = {
        f"{hue}: {level}": {"color": color, "linewidth": 2} for level, color in colors.items()
    }
    if len(test_sets) > 1 and hue == "test_set":
        entries = {label: style | {"dashes": _DASHES[0]} for label, style in entries.items()}
        entries["mean"] = {"color": _INK, "linewidth": 2}
    elif len(test_sets) > 1:
        entries |= {name: {"color": _INK, "dashes": dash, "linewidth": 1} for name, dash in dashes.items()}
    _legend(figure, entries)
    return figure


def _draw(
    axes: Axes, rows: pd.DataFrame, x: str, hue: str, colors: dict[str, str], dashes: dict, crowded: bool
) -> None:
    levels = ordered(rows[x])
    rows = rows.assign(place=rows[x].map(levels.index))
    spread = 0.0 if len(rows) <= len(levels) * len(colors) else 0.07
    jittered = rows["place"] + np.random.default_rng(0).uniform(-spread, spread, len(rows))
    common = {"y": "score", "legend": False, "ax": axes}
    colored = common | {"hue": hue, "palette": colors}
    lines = {"data": rows, "x": "place", "errorbar": None}
    sns.scatterplot(rows, x=jittered, s=14, alpha=0.45, linewidth=0, **colored)
    if len(dashes) > 1:
        sns.lineplot(style="test_set", dashes=dashes, linewidth=1.1, **lines, **colored)
    overall = common | {"color": _INK} if hue == "test_set" and len(dashes) > 1 else colored
    sns.lineplot(linewidth=2, marker="o", **lines, **overall)
    slanted = sum(map(len, levels)) > (24 if crowded else 45)
    labels = [textwrap.fill(level, 24, max_lines=2) for level in levels]
    axes.set_xticks(range(len(levels)), labels, rotation=30 * slanted, ha="right" if slanted else "center")
    axes.set_xlim(-0.4, len(levels) - 0.6)
    axes.grid(axis="x", visible=False)


def _colors(levels: pd.Series) -> dict[str, str]:
    return dict(zip(ordered(levels), cycle(PALETTE)))


def _legend(figure: Figure, entries: dict[str, dict]) -> None:
    handles = [Line2D([], [], **style) for style in entries.values()]
    labels = [textwrap.fill(label, 40, max_lines=2) for label in entries]
    n_columns = max(1, 110 // (max(map(len, labels)) + 2))
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), n_columns))
