"""Cohen's kappa between annotators' masks."""

from collections.abc import Sequence
from itertools import combinations
from math import nan
from statistics import fmean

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
