"""A data set's agreement in single figures, and by the lesions' size."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.agreement.annotators import FEWEST_LESIONS
from lesion_agreement.agreement.known import known_agreement, lesion_sizes
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.agreement import fleiss_kappa
from lesion_agreement.scoring.intervals import Floats, as_table, estimates

_SIZE_CUTS = -1, 0.01, 0.1, 0.3, 0.6, 1
_SIZE_NAMES = "up to 1%", "1% to 10%", "10% to 30%", "30% to 60%", "over 60%"
MEDIAN_KAPPA = "median kappa"
_MEANS = {"kappa": "mean kappa", "fleiss": "mean Fleiss' kappa", "dice": "mean Dice"}


def reliability_table(dataset: Dataset, lesions: pd.Series) -> pd.DataFrame:
    """`measure, value, low, high, images`. The intervals draw whole `lesions`, which go by image id."""
    data = dataset.subset((dataset.images["n_masks"] > 1).to_numpy())
    areas = data.masks.groupby("image_id", sort=False)["area"]
    images = data.images[["image_id", "n_masks"]].assign(
        group=data.images["image_id"].map(lesions).astype(str),
        kappa=data.kappas("none"),
        fleiss=data.mask_cache.measured("fleiss", data.mask_spans(), fleiss_kappa)[:, 0],
        dice=known_agreement(data, "dice").to_numpy(),
        area=areas.mean().to_numpy(float),
        area_variance=areas.var().to_numpy(float),
    )
    table = as_table(estimates(_figures, images.sort_values("kappa", kind="stable"), seed=0))
    if images["group"].nunique() < FEWEST_LESIONS:
        table[["low", "high"]] = np.nan
    return table.assign(images=len(images)).reset_index(names="measure")


def _figures(images: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    """The images go by rising kappa."""
    totals, below, kappas = weights.sum(axis=1, keepdims=True), weights.cumsum(axis=1), images["kappa"].values
    median = (kappas[(below < totals / 2).sum(axis=1)] + kappas[(below <= totals / 2).sum(axis=1)]) / 2
    means = dict(zip(_MEANS.values(), (weights @ images[list(_MEANS)].to_numpy() / totals).T, strict=True))
    return {MEDIAN_KAPPA: median, **means, "ICC of the areas": _intraclass_correlation(images, weights)}


def _intraclass_correlation(images: pd.DataFrame, weights: Floats) -> Floats:
    """ICC(1,1). pingouin's needs the same annotators on every image, and is the tests' oracle."""
    counts, means, variances = images[["n_masks", "area", "area_variance"]].to_numpy(float).T
    n_images, n_masks = weights.sum(axis=1), weights @ counts
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = weights @ (counts * means**2) - (weights @ (counts * means)) ** 2 / n_masks
        between = squares / (n_images - 1)
        within = weights @ ((counts - 1) * variances) / (n_masks - n_images)
        typical = (n_masks - weights @ counts**2 / n_masks) / (n_images - 1)
        return np.where(n_images > 1, (between - within) / (between + (typical - 1) * within), np.nan)


def by_size(dataset: Dataset, kept: NDArray[np.bool_]) -> pd.DataFrame:
    """Of the images with several masks, by the lesion's share of the frame. `kept` has a row per image."""
    dice = known_agreement(dataset, "dice").to_numpy()
    images = pd.DataFrame({"kappa": dataset.kappas("none"), "dice": dice, "dropped share": ~kept})
    images["lesion size"] = pd.cut(lesion_sizes(dataset), _SIZE_CUTS, labels=_SIZE_NAMES)
    sizes = images.dropna().groupby("lesion size", observed=True)
    return sizes.size().to_frame("images").join(sizes.mean()).reset_index()
