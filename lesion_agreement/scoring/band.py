"""An inner and an outer mask that hold an annotator's outline, by split conformal prediction."""

from math import ceil

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.masks.conditioning import Mask

TOLERANCE = 0.02  # of a mask's area: so many pixels may lie on the wrong side of the band
_LOGITS_PER_SIDE = 25  # stored margins rest on this value
_OPTIMISM = 4  # standard deviations over the number of cases; see benchmarks/band_few_cases.py


def depth_map(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """How deep each pixel lies in the lesion. At a margin m, inner is `depth > m` and outer `depth > -m`.

    Logits make the band wide where the network is unsure. They level off far from its outline, so the signed
    distance to that is added.
    """
    lesion = logits > 0
    if lesion.all() or not lesion.any():
        return logits
    inside, outside = (
        cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 3) for each in (lesion, ~lesion)
    )
    return logits + np.float32(_LOGITS_PER_SIDE / len(logits)) * (inside - outside).astype(np.float32)


def needed_margin(depth: NDArray[np.float32], mask: Mask) -> float:
    """The least margin above which the band holds this mask."""
    against = np.where(mask, -depth, depth).ravel()
    place = against.size - 1 - int(TOLERANCE * np.count_nonzero(mask))
    return max(float(np.partition(against, place)[place]), 0)


def least_cases(coverage: float) -> int:
    return ceil(round(coverage / (1 - coverage), 9))


def conformal_margin(calibration: pd.DataFrame, coverage: float) -> float:
    """From a row per mask, with `case`, `image_id` and its needed `margin`. It takes `least_cases` cases.

    Cases are exchangeable, and their masks are not. So each case has one vote, which its images share and
    then their masks, and a new case has one for an endless margin (Lee, Barber and Willett, 2023).
    """
    rows = calibration.sort_values("margin")
    n_images = rows.groupby("case")["image_id"].transform("nunique")
    votes = (1 / n_images / rows.groupby("image_id")["case"].transform("size")).cumsum()
    return float(rows["margin"][votes > coverage * (rows["case"].nunique() + 1) - 1e-9].iloc[0])


def band_margin(calibration: pd.DataFrame, coverage: float) -> float:
    """Return `conformal_margin`, widened because the same cases chose the epoch.

    The chosen weights suit those cases better than new ones. As for any fitted parameter, that optimism is
    proportional to the cases' spread and falls with their number. Margins are skewed, so logarithms are used.
    """
    spread = np.std(np.log1p(calibration["margin"]))
    factor = np.exp(_OPTIMISM * spread / calibration["case"].nunique())
    return float((1 + conformal_margin(calibration, coverage)) * factor - 1)
