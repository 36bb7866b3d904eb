"""What sets each annotator, tool and skill apart, and how well each pairing of them agrees."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.agreement.within_images import level_effects, margin_of_means
from lesion_agreement.data.agreement import MASK_TRAITS
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.mask_measures import pair_measures, sum_over_partners, tortuosities

HABITS = ("size", "detail", "distance")


def habit_table(dataset: Dataset, lesions: NDArray[np.intp]) -> pd.DataFrame:
    """`trait, level, habit, lesions, effect, low, high`: each level against the others on the same images.

    `lesions` numbers each image's lesion. Effects on `size` (area) and `detail` (tortuosity) are relative:
    0.1 is 10% more. That on `distance` is the Dice that a mask loses against the image's other masks.
    """
    named = (dataset.masks[list(MASK_TRAITS)] != "").any(axis="columns")
    comparable = (named.groupby(dataset.masks["image_id"], sort=False).sum() > 1).to_numpy()
    dataset, lesions = dataset.subset(comparable), lesions[comparable]
    values, counts = _habit_values(dataset), dataset.images["n_masks"]
    masks = pd.DataFrame({"image": counts.index.repeat(counts), "lesion": np.repeat(lesions, counts)})
    tables = [
        level_effects(masks.assign(level=dataset.masks[trait], value=values[habit])).assign(
            trait=trait, habit=habit
        )
        for trait in MASK_TRAITS
        for habit in HABITS
    ]
    table = pd.concat(tables, ignore_index=True).astype({"lesions": int})
    relative, figures = table["habit"] != "distance", ["effect", "low", "high"]
    table.loc[relative, figures] = np.expm1(table.loc[relative, figures])
    return table[["trait", "level", "habit", "lesions", *figures]]


def _habit_values(dataset: Dataset) -> dict[str, pd.Series | NDArray[np.float64]]:
    pairs, area = pair_measures(dataset), dataset.masks["area"]
    n_masks = np.repeat(dataset.images["n_masks"].to_numpy(), dataset.images["n_masks"])
    # If a pair's distance is the sum of its two masks' effects, a mask's total over its n - 1 pairs holds
    # its own effect n - 2 times more than the image's other totals do. So two masks tell nothing.
    totals = sum_over_partners(pairs, 1 - pairs["dice"], len(area))
    return {
        "size": np.log(area.where(area > 0)),
        "detail": np.log(tortuosities(dataset)),
        "distance": totals / np.where(n_masks > 2, n_masks - 2, np.nan),
    }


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
    margin = margin_of_means(named, pairing, "kappa")
    table.insert(2, "low", (table["kappa"] - margin).clip(lower=-1))
    table.insert(3, "high", (table["kappa"] + margin).clip(upper=1))
    return table.sort_values("kappa", kind="stable").reset_index()
