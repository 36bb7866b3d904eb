"""Cohen's kappa between annotators' masks."""

from collections.abc import Sequence
from itertools import combinations
from math import nan
from statistics import fmean

import numpy as np

from lesion_agreement.masks.checks import Mask, as_masks


def cohens_kappa(first: Mask, second: Mask) -> float:
    """Kappa over the pixels of two masks of one shape, from exact integer counts.

    Two empty (or two full) masks agree completely and score 1, where the formula gives 0/0.
    An empty mask against any other scores 0.
    """
    first, second = as_masks(first, second)
    pixels = first.size
    in_first, in_second = int(np.count_nonzero(first)), int(np.count_nonzero(second))
    in_both = int(np.count_nonzero(first & second))
    chance_disagreement = in_first * (pixels - in_second) + in_second * (pixels - in_first)
    if chance_disagreement == 0:
        return 1.0
    return 2 * (in_both * pixels - in_first * in_second) / chance_disagreement


def mean_pairwise_kappa(masks: Sequence[Mask]) -> float:
    """The mean kappa over all pairs of one image's masks; NaN where there is no pair."""
    pairs = list(combinations(as_masks(*masks), 2)) if len(masks) else []
    return fmean(cohens_kappa(*pair) for pair in pairs) if pairs else nan
