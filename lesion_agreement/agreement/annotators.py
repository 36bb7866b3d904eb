"""What sets each annotator, tool and skill apart: their habits, and their rates against the consensus.

For a habit, a mask's value is fitted as its image's effect plus its level's, by least squares. So neither the
images that a level was given nor the partners that it met there confound it. All intervals come from the
jackknife over lesions, which keeps its coverage with few of them, where the bootstrap's falls short.
"""

from itertools import product

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike, NDArray

from lesion_agreement.data.agreement import pair_measures, sum_over_partners
from lesion_agreement.data.dataset import MASK_TRAITS, Dataset
from lesion_agreement.masks.consensus import staple_performance
from lesion_agreement.masks.shape import tortuosity

FEWEST_LESIONS = 5  # for an interval
MOST_LEVELS = 200
_POOLED = ""  # rare levels, together; no known level has this name
_COLUMNS = ["level", "lesions", "effect", "low", "high"]
_RATES = ["sensitivity", "specificity"]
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
    tables = {
        (trait, habit): level_effects(masks.assign(level=dataset.masks[trait], value=values[habit]))
        for trait, habit in product(MASK_TRAITS, HABITS)
    }
    table = pd.concat(tables, names=["trait", "habit"]).reset_index().astype({"lesions": int})
    relative, figures = table["habit"] != "distance", ["effect", "low", "high"]
    table.loc[relative, figures] = np.expm1(table.loc[relative, figures])
    return table[["trait", "level", "habit", "lesions", *figures]]


def _habit_values(dataset: Dataset) -> dict[str, pd.Series | NDArray[np.float64]]:
    pairs, area = pair_measures(dataset), dataset.masks["area"]
    n_masks = np.repeat(dataset.images["n_masks"].to_numpy(), dataset.images["n_masks"])
    # If a pair's distance is the sum of its two masks' effects, a mask's total over its n - 1 pairs holds
    # its own effect n - 2 times more than the image's other totals do. So two masks tell nothing.
    totals = sum_over_partners(pairs, 1 - pairs["dice"], len(area))
    singly = [[row] for row in range(len(area))]
    detail = dataset.mask_cache.measured("outlines", singly, lambda masks: tortuosity(*masks))[:, 0]
    return {
        "size": np.log(area.where(area > 0)),
        "detail": np.log(detail),
        "distance": totals / np.where(n_masks > 2, n_masks - 2, np.nan),
    }


def level_effects(masks: pd.DataFrame) -> pd.DataFrame:
    """`level, lesions, effect, low, high` from a row per mask with `image`, `lesion`, `level` and `value`.

    An effect is a level's minus the mean of the others', weighted by their masks, with a 95% interval.
    The others are those that shared images link it to. Unknown levels ("") and NaN values are left out.
    Levels with too few lesions count among the others, and get no row.
    """
    masks = _compared(masks[(masks["level"] != "") & masks["value"].notna()])
    lesions = masks.groupby("level")["lesion"].nunique().nlargest(MOST_LEVELS)
    common = masks["level"].isin(lesions.index[lesions >= FEWEST_LESIONS])
    masks = _compared(masks.assign(level=masks["level"].where(common, _POOLED)))
    if masks.empty:
        return pd.DataFrame(columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[1:], float))

    members = pd.get_dummies(masks["level"], dtype=float)
    design, values = (
        (part - part.groupby(masks["image"]).transform("mean")).to_numpy()
        for part in (members, masks["value"])
    )
    gram = design.T @ design
    solver = design @ np.linalg.pinv(gram, rtol=1e-10, hermitian=True)  # [mask, level]
    weights = solver @ _against_others(gram, members.sum().to_numpy()).T
    effects, residuals = values @ weights, values - design @ (values @ solver)

    # How far each effect moves without each lesion, in closed form.
    shifts, shares = [], []
    for rows in masks.groupby("lesion").indices.values():
        kept = np.eye(len(rows)) * (1 + 1e-9) - solver[rows] @ design[rows].T  # singular for a sole link
        shifts.append(np.linalg.solve(kept, residuals[rows]) @ weights[rows])
        shares.append(np.square(weights[rows]).sum(axis=0))
    # An effect that hangs on a few lesions, such as those that link two teams, has only their freedom.
    effective = np.square(np.sum(shares, axis=0)) / np.square(shares).sum(axis=0)
    margins = _jackknife_margin(np.square(shifts).sum(axis=0), effective)
    table = pd.DataFrame({"level": members.columns, "effect": effects})
    table = table.assign(low=effects - margins, high=effects + margins)
    table["lesions"] = table["level"].map(masks.groupby("level")["lesion"].nunique())
    return table.loc[table["level"] != _POOLED, _COLUMNS].reset_index(drop=True)


def staple_table(dataset: Dataset, lesions: pd.Series) -> pd.DataFrame:
    """Return each named annotator's mean sensitivity and specificity, from a STAPLE of each image's masks."""
    named = (dataset.masks["annotator"] != "").groupby(dataset.masks["image_id"], sort=False).any()
    data = dataset.subset(named.to_numpy() & (dataset.images["n_masks"] > 1).to_numpy())
    if data.images.empty:
        return pd.DataFrame()
    most, spans = data.images["n_masks"].max(), data.mask_spans()
    padded = data.mask_cache.measured(
        f"staple{most}", spans, lambda masks: np.resize(staple_performance(masks), 2 * most), 2 * most
    )
    masks = data.masks.assign(lesion=data.masks["image_id"].map(lesions))
    masks[_RATES] = padded.reshape(-1, most, 2)[np.arange(most) < data.images[["n_masks"]].to_numpy()]
    masks = masks[masks["annotator"] != ""]
    table = masks.groupby("annotator").size().to_frame("masks")
    for rate in _RATES:
        by_lesion = masks.dropna(subset=rate).groupby(["annotator", "lesion"])[rate].agg(["sum", "size"])
        whole = by_lesion.groupby("annotator").sum()
        mean, rest = whole["sum"] / whole["size"], whole - by_lesion
        squares = ((rest["sum"] / rest["size"] - mean) ** 2).groupby("annotator")
        margin = _jackknife_margin(squares.sum(), squares.size())
        table[rate], table[f"{rate}_low"] = mean, (mean - margin).clip(0)
        table[f"{rate}_high"] = (mean + margin).clip(upper=1)
    return table.reset_index()


def _jackknife_margin(squared_shifts: ArrayLike, lesions: ArrayLike) -> NDArray[np.float64]:
    """Half a 95% interval, from the summed squares of each lesion's influence; NaN for too few lesions."""
    count = np.where(np.asarray(lesions).round() >= FEWEST_LESIONS, lesions, np.nan)
    return scipy.special.stdtrit(count - 1, 0.975) * np.sqrt((count - 1) / count * np.asarray(squared_shifts))


def _compared(masks: pd.DataFrame) -> pd.DataFrame:
    """The masks of images on which levels meet."""
    return masks[masks.groupby("image")["level"].transform("nunique") > 1]


def _against_others(gram: NDArray[np.float64], sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """[level, level] contrasts. A level is never compared with one that no chain of images leads to."""
    teams = scipy.sparse.csgraph.connected_components(np.abs(gram) > 1e-9, directed=False)[1]
    own = np.eye(len(sizes))
    others = ((teams[:, None] == teams) - own) * sizes
    return own - others / others.sum(axis=1, keepdims=True)
