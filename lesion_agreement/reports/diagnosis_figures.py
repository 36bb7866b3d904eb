"""The figures of a classifier: its confusions, its classes and its calibration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from lesion_agreement.reports.figures import PALETTE, WIDTH, house_style
from lesion_agreement.scoring.diagnosis import Calibration

_MOST_NUMBERED = 16  # with more classes, the cells are too small for their counts


@house_style()
def plot_confusion(counts: NDArray[np.intp], classes: Sequence[str]) -> Figure:
    """Rows are true classes. The last column of `counts`, the ties, shows only where there are any."""
    names = _short(classes)
    columns = [*names, "(tie)"] if counts[:, -1].any() else names
    counts = counts[:, : len(columns)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    slanted = max(map(len, columns)) * len(columns) > 80
    figure = Figure(figsize=(WIDTH, min(1.2 + 0.45 * len(names), WIDTH) + slanted))
    axes = figure.subplots()
    picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(picture, label="Share of the true class", format="{x:.0%}", pad=0.02)
    for (row, column), count in np.ndenumerate(counts):
        if count and len(names) <= _MOST_NUMBERED:
            color = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=color)
    axes.set_xticks(range(len(columns)), columns, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.grid(False)
    return figure


@house_style()
def plot_classes(table: pd.DataFrame) -> Figure:
    """Recall and AUC with their intervals, from a row per class."""
    figure = Figure(figsize=(WIDTH, min(0.9 + 0.28 * len(table), 2 * WIDTH)))
    panels, rows = figure.subplots(1, 2, sharey=True), np.arange(len(table))
    chances = 1 / (table["images"] > 0).sum(), 0.5
    for axes, score, chance in zip(panels, ("recall", "AUC"), chances, strict=True):
        axes.axvline(chance, color=PALETTE[-1], linestyle=":", linewidth=1)
        axes.hlines(rows, table[f"{score} low"], table[f"{score} high"], color=PALETTE[0])
        axes.plot(table[score], rows, "o", markersize=5)
        lowest = 0 if score == "recall" else np.nanmin([chance, *table["AUC"], *table["AUC low"]])
        axes.set(xlabel=score[0].upper() + score[1:], xlim=(lowest - 0.02, 1.02))
    labels = [
        f"{name} ({count:,})" for name, count in zip(_short(table["class"]), table["images"], strict=True)
    ]
    panels[0].set_yticks(rows, labels)
    panels[0].set_ylim(len(table) - 0.5, -0.5)
    return figure


@house_style()
def plot_calibration(bins: Calibration) -> Figure:
    """A reliability diagram, beside the number of predictions that each of its points rests on."""
    figure = Figure()
    diagram, histogram = figure.subplots(1, 2)
    used, width = bins.images > 0, 1 / len(bins.images)
    diagram.plot([0, 1], [0, 1], color=PALETTE[-1], linestyle=":", linewidth=1, label="Calibrated")
    diagram.plot(bins.confidence[used], bins.accuracy[used], "o-", markersize=5, label="Observed")
    diagram.set(ylabel="Share that is right", ylim=(-0.02, 1.02))
    diagram.legend(loc="upper left")
    histogram.bar((np.arange(len(bins.images)) + 0.5) * width, bins.images, 0.92 * width)
    histogram.set(ylabel="Predictions")
    histogram.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    for axes in (diagram, histogram):
        axes.set(xlabel="Probability of the predicted class", xlim=(-0.02, 1.02))
    return figure


def _short(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= 36 else f"{name[:22]}…{name[-13:]}" for name in names]
