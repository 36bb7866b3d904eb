"""How one annotator's, tool's or skill's masks differ from the others' on the same images.

A mask's value is fitted as its image's effect plus its level's, by least squares. So neither the images
that a level was given nor the partners that it met there confound it. Intervals come from the jackknife
over lesions, which keeps its coverage with few of them, where the bootstrap's falls short.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

FEWEST_LESIONS = 5  # for an interval
MOST_LEVELS = 200
_POOLED = ""  # rare levels, together; no known level has this name
_COLUMNS = ["level", "lesions", "effect", "low", "high"]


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
    margins = jackknife_margin(np.square(shifts).sum(axis=0), effective)
    table = pd.DataFrame({"level": members.columns, "effect": effects})
    table = table.assign(low=effects - margins, high=effects + margins)
    table["lesions"] = table["level"].map(masks.groupby("level")["lesion"].nunique())
    return table.loc[table["level"] != _POOLED, _COLUMNS].reset_index(drop=True)


def jackknife_margin(squared_shifts: ArrayLike, lesions: ArrayLike) -> NDArray[np.float64]:
    """Half a 95% interval, from the summed squares of each lesion's influence; NaN for too few lesions."""
    from scipy.special import stdtrit

    count = np.where(np.asarray(lesions).round() >= FEWEST_LESIONS, lesions, np.nan)
    return stdtrit(count - 1, 0.975) * np.sqrt((count - 1) / count * np.asarray(squared_shifts))


def margin_of_means(rows: pd.DataFrame, keys: list[str], column: str) -> NDArray[np.float64]:
    """For each combination of `keys`, in sorted order, by leaving out each `lesion`."""
    by_lesion = rows.groupby([*keys, "lesion"])[column].agg(["sum", "size"])
    whole = by_lesion.groupby(keys).transform("sum")
    rest = whole - by_lesion
    squares = ((rest["sum"] / rest["size"] - whole["sum"] / whole["size"]) ** 2).groupby(keys)
    return jackknife_margin(squares.sum(), squares.size())


def _compared(masks: pd.DataFrame) -> pd.DataFrame:
    """The masks of images on which levels meet."""
    return masks[masks.groupby("image")["level"].transform("nunique") > 1]


def _against_others(gram: NDArray[np.float64], sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """[level, level] contrasts. A level is never compared with one that no chain of images leads to."""
    from scipy.sparse.csgraph import connected_components

    teams = connected_components(np.abs(gram) > 1e-9, directed=False)[1]
    own = np.eye(len(sizes))
    others = ((teams[:, None] == teams) - own) * sizes
    return own - others / others.sum(axis=1, keepdims=True)
