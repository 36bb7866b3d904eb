"""Measurements of each mask and of each pair of an image's masks, at `data.mask_size` and cached."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.cache.store import Record, Store, key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.agreement import cohens_kappa, fleiss_kappa
from lesion_agreement.masks.boundary import surface_distances
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.consensus import staple_performance
from lesion_agreement.masks.overlap import confusion_counts, dice
from lesion_agreement.masks.shape import tortuosity

# The distances are in pixels of the square, which compare across resolutions. Plain hd95 is at the true size.
PAIR_MEASURES = ("kappa", "dice", "hd95_square", "assd_square")


def pair_measures(dataset: Dataset) -> pd.DataFrame:
    """`a` and `b`, rows of `dataset.masks`, and their `PAIR_MEASURES`, for each pair of an image."""
    pairs = [pair for span in dataset.mask_spans() for pair in combinations(span, 2)]
    rows = pd.DataFrame(pairs, columns=["a", "b"], dtype=np.intp)
    return rows.join(_measured(dataset, "pairs", pairs, PAIR_MEASURES, _compare))


def tortuosities(dataset: Dataset) -> NDArray[np.float64]:
    """Each mask's `tortuosity`."""
    rows = [(row,) for row in range(len(dataset.masks))]
    measured = _measured(dataset, "outlines", rows, ["detail"], lambda mask: (tortuosity(mask),))
    return measured["detail"].to_numpy()


def fleiss_kappas(dataset: Dataset) -> NDArray[np.float64]:
    """Return Fleiss' kappa of each image. All must have several masks."""
    groups = list(map(tuple, dataset.mask_spans()))
    measured = _measured(dataset, "fleiss", groups, ["kappa"], lambda *masks: (fleiss_kappa(masks),))
    return measured["kappa"].to_numpy()


def staple_rates(dataset: Dataset) -> pd.DataFrame:
    """Each mask's `sensitivity` and `specificity`, by a STAPLE of its image's masks."""
    groups, most = list(map(tuple, dataset.mask_spans())), dataset.images["n_masks"].max()

    def padded(*masks: Mask) -> tuple[float, ...]:
        return tuple(np.resize(staple_performance(masks), 2 * most))

    found = _measured(dataset, f"staple{most}", groups, [f"rate{at}" for at in range(2 * most)], padded)
    used = np.arange(most) < dataset.images["n_masks"].to_numpy()[:, None]
    return pd.DataFrame(found.to_numpy().reshape(-1, most, 2)[used], columns=["sensitivity", "specificity"])


def sum_over_partners(pairs: pd.DataFrame, values: pd.Series, n_masks: int) -> NDArray[np.float64]:
    """For each mask, the sum of `values` over its rows of `pair_measures`."""
    return np.sum([np.bincount(pairs[side], values, n_masks) for side in "ab"], axis=0, dtype=np.float64)


def _compare(first: Mask, second: Mask) -> tuple[float, ...]:
    overlap = float(dice(*confusion_counts(first, second)[:3]))
    return cohens_kappa(first, second), overlap, *surface_distances(first, second)


def _measured(
    dataset: Dataset,
    name: str,
    groups: Sequence[tuple[int, ...]],
    columns: Sequence[str],
    measure: Callable[..., tuple[float, ...]],
) -> pd.DataFrame:
    """`measure(*masks)` for each group of rows, stored under the masks' pixels."""
    masks = dataset.conditioned("none")
    contents = masks.facts["bits"].tolist()
    facts = tuple((column, "<f8") for column in columns)
    found = Store(dataset.cache_dir, f"{name}-{dataset.mask_size}", facts).fetch(
        [key_of(*(contents[row] for row in group)) for group in groups],
        lambda at: Record(measure(*(masks[row] for row in groups[at]))),
        f"Measuring {name}",
    )
    return pd.DataFrame({column: found.facts[column] for column in columns})
