"""Mean agreement of each annotator with STAPLE's consensus, and of each pairing of annotators."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.agreement.annotators import jackknife_margin
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.mask_measures import staple_rates


def staple_table(dataset: Dataset, lesions: pd.Series) -> pd.DataFrame:
    """Return each named annotator's mean sensitivity and specificity, from a STAPLE of each image's masks."""
    named = (dataset.masks["annotator"] != "").groupby(dataset.masks["image_id"], sort=False).any()
    data = dataset.subset(named.to_numpy() & (dataset.images["n_masks"] > 1).to_numpy())
    if data.images.empty:
        return pd.DataFrame()
    masks = data.masks.join(staple_rates(data)).assign(lesion=data.masks["image_id"].map(lesions))
    masks = masks[masks["annotator"] != ""]
    table = masks.groupby("annotator").size().to_frame("masks")
    for rate in ("sensitivity", "specificity"):
        known = masks.dropna(subset=rate)
        mean, margin = known.groupby("annotator")[rate].mean(), _margin_of_means(known, ["annotator"], rate)
        table[rate], table[f"{rate}_low"] = mean, (mean - margin).clip(0)
        table[f"{rate}_high"] = (mean + margin).clip(upper=1)
    return table.reset_index()


def pairing_table(pairs: pd.DataFrame, trait: str, lesions: pd.Series) -> pd.DataFrame:
    """From `pair_table`, a row for each two levels that met: mean kappa, its 95% interval, and the rest.

    `lesions` maps image ids to lesions. Distances are medians, because an empty mask's is arbitrary.
    """
    one, other = pairs[f"{trait}_a"], pairs[f"{trait}_b"]
    named = pairs.assign(
        first=one.where(one <= other, other),
        second=other.where(one <= other, one),
        lesion=pairs["image_id"].map(lesions),
    )[(one != "") & (other != "")]
    pairing = ["first", "second"]
    table = named.groupby(pairing).agg(
        pairs=("kappa", "size"),
        kappa=("kappa", "mean"),
        dice=("dice", "mean"),
        hd95=("hd95", "median"),
        assd=("assd", "median"),
    )
    margin = _margin_of_means(named, pairing, "kappa")
    table.insert(2, "low", (table["kappa"] - margin).clip(lower=-1))
    table.insert(3, "high", (table["kappa"] + margin).clip(upper=1))
    return table.sort_values("kappa", kind="stable").reset_index()


def _margin_of_means(rows: pd.DataFrame, keys: list[str], column: str) -> NDArray[np.float64]:
    """Return half the 95% interval of the mean for each combination of `keys`, in sorted order."""
    by_lesion = rows.groupby([*keys, "lesion"])[column].agg(["sum", "size"])
    whole = by_lesion.groupby(keys).transform("sum")
    rest = whole - by_lesion
    squares = ((rest["sum"] / rest["size"] - whole["sum"] / whole["size"]) ** 2).groupby(keys)
    return jackknife_margin(squares.sum(), squares.size())
