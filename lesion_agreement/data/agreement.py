"""A data set's agreement as tables: per image, per pair of masks, and their summaries."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import MASK_TRAITS, Dataset
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.masks.agreement import cohens_kappa
from lesion_agreement.masks.boundary import surface_distances
from lesion_agreement.masks.conditioning import PAPER_CONDITIONINGS, Conditioning, Mask
from lesion_agreement.masks.overlap import confusion_counts, dice

# The distances are in pixels of the square of `data.mask_size`, which compare across resolutions.
PAIR_MEASURES = ("kappa", "dice", "hd95", "assd")
_PERCENTILES = (5, 25, 50, 75, 95)


def agreement_table(
    dataset: Dataset, conditionings: Sequence[Conditioning] = PAPER_CONDITIONINGS
) -> pd.DataFrame:
    """`image_id, conditioning, n_masks, kappa`: a row per conditioning and image. One mask has no kappa."""
    images = dataset.images
    tables = [
        images[["image_id"]].assign(conditioning=name, n_masks=images["n_masks"], kappa=dataset.kappas(name))
        for name in conditionings
    ]
    return pd.concat(tables, ignore_index=True)


def pair_measures(dataset: Dataset) -> pd.DataFrame:
    """For each pair of an image's masks: their rows `a` and `b`, `image_id`, and the `PAIR_MEASURES`."""

    def compare(pair: list[Mask]) -> tuple[float, ...]:
        return cohens_kappa(*pair), float(dice(*confusion_counts(*pair)[:3])), *surface_distances(*pair)

    pairs = [pair for span in dataset.mask_spans() for pair in combinations(span, 2)]
    rows = pd.DataFrame(pairs, columns=["a", "b"], dtype=np.intp).join(dataset.masks["image_id"], on="a")
    measured = dataset.mask_cache.measured("pairs", pairs, compare, len(PAIR_MEASURES))
    return rows.join(pd.DataFrame(measured, columns=PAIR_MEASURES))


def sum_over_partners(pairs: pd.DataFrame, values: pd.Series, n_masks: int) -> NDArray[np.float64]:
    """For each mask, the sum of `values` over its rows of `pair_measures`."""
    return np.sum([np.bincount(pairs[side], values, n_masks) for side in "ab"], axis=0, dtype=np.float64)


def pair_table(dataset: Dataset) -> pd.DataFrame:
    """A row per pair of one image's masks: their files, who drew them, and their unconditioned agreement."""
    pairs = pair_measures(dataset)
    masks = dataset.masks.assign(mask=[Path(path).name for path in dataset.masks["path"]])
    first, second = (masks.iloc[pairs[side]].reset_index(drop=True) for side in "ab")
    described = ["mask", *MASK_TRAITS]
    sides = first[described].add_suffix("_a"), second[described].add_suffix("_b")
    return pd.concat([first["image_id"], *sides, pairs[list(PAIR_MEASURES)]], axis="columns")


def kappa_by_trait(pairs: pd.DataFrame, trait: str) -> pd.DataFrame:
    """From `pair_table`: each annotator against the others, or each pairing of tools or skills."""
    first, second = pairs[f"{trait}_a"], pairs[f"{trait}_b"]
    if trait == "annotator":
        named = pd.concat([pairs.assign(name=first), pairs.assign(name=second)])
        named = named[(named["name"] != "") & (named["annotator_a"] != named["annotator_b"])]
    else:
        names = [" and ".join(sorted(both)) for both in zip(first, second, strict=True)]
        named = pairs.assign(name=names)[(first != "") & (second != "")]
    summary = named.groupby("name")["kappa"].agg(pairs="size", mean="mean", median="median")
    return summary.rename_axis(trait).reset_index().sort_values(["mean", trait], ignore_index=True)


def mask_counts(dataset: Dataset) -> pd.DataFrame:
    """The paper's Table 1: how many images have each number of masks."""
    counts = dataset.images["n_masks"].value_counts().sort_index()
    return pd.DataFrame({"masks": [*map(str, counts.index), "total"], "images": [*counts, counts.sum()]})


def split_counts(images: pd.DataFrame, kept: NDArray[np.bool_]) -> pd.DataFrame:
    """The paper's Table 2, from `PreparedData.images`: the sizes of the training sets `all` and `best`."""
    counts = images.assign(all=1, best=kept).groupby("split")[["all", "best"]].sum()
    counts.loc["total"] = counts.sum()
    return counts.reset_index()


def kappa_percentiles(agreement: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 3, from `agreement_table`, with the mean and the extremes."""
    values = agreement.groupby("conditioning", sort=False)["kappa"]
    percentiles = {f"{percent}%": values.quantile(percent / 100) for percent in _PERCENTILES}
    table = pd.DataFrame({"min": values.min(), **percentiles, "max": values.max(), "mean": values.mean()})
    return table.reset_index()


def threshold_counts(dataset: Dataset, thresholds: Sequence[float]) -> pd.DataFrame:
    """How many of the images with several masks each `selection.threshold` keeps."""
    judged = dataset.images.assign(kappa=dataset.kappas("none")).dropna(subset="kappa")
    kept = pd.Series([Selection(threshold=threshold).best(judged).sum() for threshold in thresholds])
    table = pd.DataFrame({"threshold": thresholds, "kept": kept, "dropped": len(judged) - kept})
    return table.assign(**{"share kept": kept / len(judged)})
