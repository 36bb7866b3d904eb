"""The audit's figures: the paper's Figures 1 and 3, the Bland-Altman plot, and the annotators' habits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL.ImageColor import getrgb

from lesion_agreement.agreement.annotators import HABITS
from lesion_agreement.data.agreement import pair_measures
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.masks.conditioning import Conditioning, condition
from lesion_agreement.reports.audit_findings import habit_sign
from lesion_agreement.reports.figures import PALETTE, WIDTH, house_style, save_figure

_RED = "#C62828"
_KAPPA = "Mean pairwise kappa"
_THRESHOLD_LINE: dict[str, Any] = {"color": _RED, "linestyle": ":", "linewidth": 1.3}
# Indexed by 2 * (in the original mask) + (in the conditioned one): skin, added, removed, kept.
_CHANGE_COLORS = np.array([getrgb(color) for color in ("#1d2530", "#56B4E9", "#E69F00", "#ffffff")], np.uint8)
_CANDIDATES = 300
_MOST_LEVELS = 20  # of each trait are shown
_HABIT_PANELS = {
    "size": {"title": "Area", "xlabel": "smaller | larger"},
    "detail": {"title": "Jaggedness of the border", "xlabel": "smoother | more jagged"},
    "distance": {"title": "Shared area lost", "xlabel": "closer | further"},
}


def plot_conditionings(dataset: Dataset, conditionings: Sequence[Conditioning]) -> Figure:
    """Three detailed masks, a row each, with what each conditioning removes and adds."""
    rows, masks = _detailed_masks(dataset, 3), dataset.conditioned("none")
    side = min(1.9, WIDTH / (len(conditionings) + 1))
    figure = Figure(figsize=(side * (len(conditionings) + 1) + 0.2, side * len(rows) + 0.3))
    bare = {"xticks": [], "yticks": [], "frame_on": False}
    grid = figure.subplots(len(rows), len(conditionings) + 1, squeeze=False, subplot_kw=bare)
    for axes, row in zip(grid, rows, strict=True):
        image = int(dataset.images["first_mask"].searchsorted(row, side="right")) - 1
        axes[0].imshow(dataset.pixels()[image], interpolation="none")
        axes[0].set_ylabel(dataset.images["image_id"].iloc[image][-24:], fontsize=8)
        for panel, name in zip(axes[1:], conditionings, strict=True):
            panel.imshow(_CHANGE_COLORS[2 * masks[row] + condition(masks[row], name)], interpolation="none")
    for panel, title in zip(grid[0], ["image", *conditionings], strict=True):
        panel.set_title(title, fontsize=9 if len(conditionings) < 6 else 7)
    return figure


@house_style()
def plot_kappas(agreement: pd.DataFrame, threshold: float | None = 0.5) -> Figure:
    """From `agreement_table`: violins with the images and their mean, and histograms."""
    groups = agreement.dropna(subset="kappa").groupby("conditioning", sort=False)["kappa"]
    figure = Figure(figsize=(WIDTH, 3.7))
    violins, histograms = figure.subplots(1, 2)
    bins = np.linspace(min(0.0, np.floor(agreement["kappa"].min() * 10) / 10), 1, 41)
    for place, ((name, kappas), color) in enumerate(zip(groups, PALETTE, strict=False)):
        violins.violinplot(kappas, [place], widths=0.85, showextrema=False)  # in the next colour of PALETTE
        jitter = np.random.default_rng(0).uniform(-0.12, 0.12, len(kappas))
        violins.plot(place + jitter, kappas, "k.", ms=2.5, mew=0, alpha=min(0.8, 15 / len(kappas) ** 0.5))
        violins.plot(place, kappas.mean(), "o", color=_RED, markeredgecolor="white")
        histograms.hist(kappas, bins.tolist(), histtype="step", color=color, linewidth=1.3, label=name)
    if threshold is not None:
        violins.axhline(threshold, **_THRESHOLD_LINE)
        histograms.axvline(threshold, label=f"threshold {threshold:g}", **_THRESHOLD_LINE)
    slanted = {"rotation": 25, "ha": "right"} if groups.ngroups > 3 else {}
    violins.set_xticks(range(groups.ngroups), [name for name, _ in groups], **slanted)
    violins.set(ylabel=_KAPPA, ylim=(bins[0] - 0.02, 1.02))
    violins.grid(False, axis="x")
    histograms.set(xlabel=_KAPPA, ylabel="Images", xlim=(bins[0], 1))
    histograms.legend(loc="upper left")
    return figure


def plot_areas(dataset: Dataset) -> Figure:
    """A point per pair of masks. Their order means nothing, so the limits of agreement lie around zero."""
    pairs = pair_measures(dataset)
    first, second = (100 * dataset.masks["area"].to_numpy(float)[pairs[side]] for side in "ab")
    limit = 1.96 * np.sqrt(np.mean((first - second) ** 2))
    figure = Figure(figsize=(WIDTH / 2, 2.9))
    axes = figure.subplots()
    alpha = min(0.8, 12 / len(pairs) ** 0.5)
    axes.plot((first + second) / 2, first - second, ".", ms=4, mew=0, alpha=alpha, rasterized=True)
    for level in (-limit, limit):
        axes.axhline(level, **_THRESHOLD_LINE)
    axes.set(xlabel="Mean of two masks' areas (% of the frame)", ylabel="Difference (% of the frame)")
    axes.set_title(f"Limits of agreement: ±{limit:.3g}", loc="right", color=_RED, fontsize=8)
    return figure


def _detailed_masks(dataset: Dataset, count: int) -> list[int]:
    """Of an even sample of the masks, those of different images that the opening changes most."""
    masks = dataset.conditioned("none")
    sample = dataset.masks.iloc[:: max(1, len(masks) // _CANDIDATES)]
    detail = [np.count_nonzero(masks[row] != condition(masks[row], "opening")) for row in sample.index]
    ranked = sample.assign(detail=detail).sort_values("detail", ascending=False, kind="stable")
    return list(ranked.drop_duplicates("image_id").index[:count])


def plot_habits(habits: pd.DataFrame) -> Figure:
    """From `habit_table`: a panel per habit, a line per level. Intervals that exclude zero are coloured."""
    levels = habits.groupby(["trait", "level"], sort=False)["lesions"].max()
    levels = levels[levels.groupby("trait").rank(method="first", ascending=False) <= _MOST_LEVELS]
    traits = levels.index.get_level_values("trait")
    places = pd.Series(np.arange(len(levels)) + 0.7 * traits.factorize()[0], levels.index, name="place")
    shown = habits.join(places, on=["trait", "level"], how="inner")
    shown = shown.assign(color=np.where(habit_sign(shown) != 0, PALETTE[0], "#8a939c"))
    present = [habit for habit in HABITS if habit in set(shown["habit"])]
    figure = Figure(figsize=(WIDTH, 1.1 + 0.24 * (places.max() + 1)))
    panels = figure.subplots(1, len(present), squeeze=False)[0]
    for axes, habit in zip(panels, present, strict=True):
        rows = shown[shown["habit"] == habit]
        axes.axvline(0, color="0.2", linewidth=0.8)
        axes.hlines(rows["place"], rows["low"], rows["high"], colors=rows["color"].tolist())
        axes.scatter(rows["effect"], rows["place"], s=18, c=rows["color"].tolist(), zorder=3)
        axes.set(**_HABIT_PANELS[habit], ylim=(places.max() + 0.7, -0.7), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_yticks(places, [f"{trait} {level[:24]}" for trait, level in places.index])
    return figure


@house_style()
def save_figures(
    dataset: Dataset, agreement: pd.DataFrame, habits: pd.DataFrame | None, selection: Selection, folder: Path
) -> dict[str, Markup]:
    figures = {}
    if len(conditionings := list(agreement["conditioning"].unique())) > 1:
        figures["conditionings"] = plot_conditionings(dataset, conditionings), "Masks under each conditioning"
    if agreement["kappa"].notna().any():
        is_cut = selection.by == "kappa" and not (selection.ids or selection.keep_fraction)
        figures["kappas"] = plot_kappas(agreement, selection.threshold if is_cut else None), "Kappas"
        figures["areas"] = plot_areas(dataset), "Bland-Altman plot of the areas"
    if habits is not None:
        figures["habits"] = plot_habits(habits), "How each annotator, tool and skill differs from the others"
    return {
        name: save_figure(figure, folder / name, alt, dataset.synthetic)
        for name, (figure, alt) in figures.items()
    }
