"""Measurements of each mask and of each pair of an image's masks, at `data.mask_size` and cached."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.agreement import cohens_kappa, fleiss_kappa
from lesion_agreement.masks.boundary import surface_distances
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.consensus import staple_performance
from lesion_agreement.masks.overlap import confusion_counts, dice
from lesion_agreement.masks.shape import tortuosity

# The distances are in pixels of the square, which compare across resolutions.
PAIR_MEASURES = ("kappa", "dice", "hd95", "assd")


def pair_measures(dataset: Dataset) -> pd.DataFrame:
    """`a` and `b`, rows of `dataset.masks`, and their `PAIR_MEASURES`, for each pair of an image."""
    pairs = [pair for span in dataset.mask_spans() for pair in combinations(span, 2)]
    rows = pd.DataFrame(pairs, columns=["a", "b"], dtype=np.intp)
    measured = dataset.mask_cache.measured("pairs", pairs, _compare, len(PAIR_MEASURES))
    return rows.join(pd.DataFrame(measured, columns=PAIR_MEASURES))


def tortuosities(dataset: Dataset) -> NDArray[np.float64]:
    """Each mask's `tortuosity`."""
    rows = [(row,) for row in range(len(dataset.masks))]
    return dataset.mask_cache.measured("outlines", rows, lambda masks: tortuosity(*masks))[:, 0]


def fleiss_kappas(dataset: Dataset) -> NDArray[np.float64]:
    """Return Fleiss' kappa of each image. All must have several masks."""
    return dataset.mask_cache.measured("fleiss", dataset.mask_spans(), fleiss_kappa)[:, 0]


def staple_rates(dataset: Dataset) -> pd.DataFrame:
    """Each mask's `sensitivity` and `specificity`, by a STAPLE of its image's masks."""
    most = dataset.images["n_masks"].max()

    def padded(masks: list[Mask]) -> NDArray[np.float64]:
        return np.resize(staple_performance(masks), 2 * most)

    found = dataset.mask_cache.measured(f"staple{most}", dataset.mask_spans(), padded, 2 * most)
    used = np.arange(most) < dataset.images["n_masks"].to_numpy()[:, None]
    return pd.DataFrame(found.reshape(-1, most, 2)[used], columns=["sensitivity", "specificity"])


def sum_over_partners(pairs: pd.DataFrame, values: pd.Series, n_masks: int) -> NDArray[np.float64]:
    """For each mask, the sum of `values` over its rows of `pair_measures`."""
    return np.sum([np.bincount(pairs[side], values, n_masks) for side in "ab"], axis=0, dtype=np.float64)


def _compare(pair: list[Mask]) -> tuple[float, ...]:
    return cohens_kappa(*pair), float(dice(*confusion_counts(*pair)[:3])), *surface_distances(*pair)
