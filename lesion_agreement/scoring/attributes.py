"""Scores of attribute masks, by the rules of the ISIC challenge's Task 2.

`counts` has a row per image and known attribute, with `tp`, `fp`, `fn` and `tn`. `weights` says how often
each row counts: [row], or [resample, row], which gives a score per resample.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lesion_agreement.masks.overlap import dice, jaccard

COUNTS = ["tp", "fp", "fn", "tn"]


def pixel_shares(counts: pd.DataFrame) -> NDArray[np.float64]:
    """[row, 3]: tp, fp and fn as shares of the mask's pixels, so that a large image weighs no more."""
    pixels = counts[COUNTS].to_numpy(float)
    return pixels[:, :3] / pixels.sum(axis=1, keepdims=True)


def pooled_jaccard(counts: pd.DataFrame, weights: ArrayLike | None = None) -> NDArray[np.float64]:
    """One Jaccard of all masks together; 1 if all are empty. A float, unless `weights` has resamples."""
    return jaccard(*_pooled(counts, weights))[()]


def pooled_dice(counts: pd.DataFrame, weights: ArrayLike | None = None) -> NDArray[np.float64]:
    return dice(*_pooled(counts, weights))[()]


def jaccard_by_attribute(counts: pd.DataFrame) -> dict[str, float]:
    return {str(name): float(pooled_jaccard(rows)) for name, rows in counts.groupby("attribute", sort=False)}


def _pooled(counts: pd.DataFrame, weights: ArrayLike | None) -> NDArray[np.float64]:
    shares = pixel_shares(counts)
    return (shares.sum(axis=0) if weights is None else np.asarray(weights) @ shares).T
