"""Agreement by lesion size, and each annotator against STAPLE's consensus."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.agreement.known import known_agreement, lesion_sizes
from lesion_agreement.agreement.within_images import margin_of_means
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.mask_measures import staple_rates

_SIZE_CUTS = -1, 0.01, 0.1, 0.3, 0.6, 1
_SIZE_NAMES = "up to 1%", "1% to 10%", "10% to 30%", "30% to 60%", "over 60%"


def by_size(dataset: Dataset, kept: NDArray[np.bool_]) -> pd.DataFrame:
    """Of the images with several masks, by the lesion's share of the frame. `kept` has a row per image."""
    dice = known_agreement(dataset, "dice").to_numpy()
    images = pd.DataFrame({"kappa": dataset.kappas("none"), "dice": dice, "dropped share": ~kept})
    images["lesion size"] = pd.cut(lesion_sizes(dataset), _SIZE_CUTS, labels=_SIZE_NAMES)
    sizes = images.dropna().groupby("lesion size", observed=True)
    return (
        sizes.mean().assign(images=sizes.size())[["images", "kappa", "dice", "dropped share"]].reset_index()
    )


def staple_table(dataset: Dataset, lesions: pd.Series) -> pd.DataFrame:
    """Each named annotator's mean sensitivity and specificity, from a STAPLE of each image's masks."""
    named = (dataset.masks["annotator"] != "").groupby(dataset.masks["image_id"], sort=False).any()
    data = dataset.subset(named.to_numpy() & (dataset.images["n_masks"] > 1).to_numpy())
    if data.images.empty:
        return pd.DataFrame()
    masks = data.masks.join(staple_rates(data)).assign(lesion=data.masks["image_id"].map(lesions))
    masks = masks[masks["annotator"] != ""]
    table = masks.groupby("annotator").size().to_frame("masks")
    for rate in ("sensitivity", "specificity"):
        known = masks.dropna(subset=rate)
        mean, margin = known.groupby("annotator")[rate].mean(), margin_of_means(known, ["annotator"], rate)
        table[rate], table[f"{rate}_low"] = mean, (mean - margin).clip(0)
        table[f"{rate}_high"] = (mean + margin).clip(upper=1)
    return table.reset_index()
