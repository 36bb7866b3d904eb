"""From probabilities to the superpixels of each mask, their pixel counts, and the final threshold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.scoring.attributes import COUNTS, pooled_jaccard

Chosen = NDArray[np.bool_]  # [superpixel, attribute]

_ABSENT = len(ATTRIBUTES)


def choose(members: Sequence[NDArray], min_superpixels: int = 0) -> Chosen:
    """Average the members' probabilities, decide, and erase the masks with too few superpixels.

    Five columns are independent, and each is cut at one half. Of six, the highest wins. In an ensemble of
    both kinds, each kind's lead counts as often as it has members.
    """
    lead = np.zeros((len(members[0]), len(ATTRIBUTES)))
    for width in {each.shape[1] for each in members}:
        total = np.sum(alike := [each for each in members if each.shape[1] == width], axis=0)
        if width == len(ATTRIBUTES):
            rival = len(alike) - total
        else:
            second, first = np.hsplit(np.sort(total)[:, -2:], 2)
            rival = np.where(total == first, second, first)
        lead += (total - rival)[:, :_ABSENT]
    chosen = lead > 0
    return chosen & (chosen.sum(axis=0) >= min_superpixels)


def count_pixels(chosen: Chosen, tallies: NDArray[np.void], known: NDArray[np.bool_]) -> pd.DataFrame:
    """One image's attribute, n_superpixels and COUNTS at full size, a row for each known attribute."""
    areas, marked = tallies["area"].astype(np.int64), tallies["marked"].astype(np.int64)
    tp, predicted, true = (marked * chosen).sum(axis=0), areas @ chosen, marked.sum(axis=0)
    counts = zip(COUNTS, (tp, predicted - tp, true - tp, areas.sum() - predicted - true + tp), strict=True)
    return pd.DataFrame({"attribute": ATTRIBUTES, "n_superpixels": chosen.sum(axis=0), **dict(counts)})[known]


def jaccard_at(counts: pd.DataFrame, min_superpixels: int) -> float:
    """The pooled Jaccard of `count_pixels` rows, once the masks with too few superpixels are erased."""
    tp, fp, fn, tn = counts[COUNTS].to_numpy().T
    kept = counts["n_superpixels"].to_numpy() >= min_superpixels
    erased = np.where(kept, [tp, fp, fn, tn], [0 * tp, 0 * fp, fn + tp, tn + fp])
    return float(pooled_jaccard(pd.DataFrame(erased.T, columns=COUNTS)))


def best_threshold(counts: pd.DataFrame) -> int:
    """The lowest `min_superpixels` with the highest pooled Jaccard. It never erases every true find."""
    sizes = counts["n_superpixels"]
    erasable = sizes[(sizes > 0) & (sizes < sizes[counts["tp"] > 0].max())]
    return max([0, *sorted({size + 1 for size in erasable})], key=lambda least: jaccard_at(counts, least))
