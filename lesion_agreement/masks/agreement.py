"""Cohen's kappa between annotators' masks."""

from collections.abc import Sequence
from itertools import combinations
from math import nan
from statistics import fmean

import numpy as np

from lesion_agreement.masks.checks import Mask, as_masks
from lesion_agreement.masks.overlap import confusion_counts


def cohens_kappa(first: Mask, second: Mask) -> float:
    """Kappa over the pixels of two masks of one shape, from exact integer counts.

    Two empty (or two full) masks agree completely and score 1, where the formula gives 0/0.
    An empty mask against any other scores 0.
    """
    tp, fp, fn, tn = confusion_counts(first, second)
    chance_disagreement = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
    return 2 * (tp * tn - fp * fn) / chance_disagreement if chance_disagreement else 1.0


def mean_pairwise_kappa(masks: Sequence[Mask]) -> float:
    """The mean kappa over all pairs of one image's masks; NaN where there is no pair."""
    pairs = list(combinations(as_masks(*masks), 2)) if len(masks) else []
    return fmean(cohens_kappa(*pair) for pair in pairs) if pairs else nan


def fleiss_kappa(masks: Sequence[Mask]) -> float:
    """Fleiss' kappa over the pixels of two or more masks. Masks that are all empty, or all full, score 1."""
    votes, count = np.sum(as_masks(*masks), axis=0, dtype=np.int32), len(masks)
    share = votes.mean() / count
    disagreement = (votes * (count - votes)).mean() / (count * (count - 1))
    return float(1 - disagreement / (share * (1 - share))) if 0 < share < 1 else 1.0
