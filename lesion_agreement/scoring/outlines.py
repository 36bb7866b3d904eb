"""A set of plausible outlines against the set of the annotators' masks."""

from collections.abc import Sequence
from math import lcm
from typing import NamedTuple

import numpy as np
import scipy  # it loads optimize when that is used, so a single mask need not wait for it

from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.overlap import jaccard


class OutlineScores(NamedTuple):
    ged: float  # the squared generalised energy distance with 1 - Jaccard, over all pairs
    matched_jaccard: float  # the mean over the best one-to-one pairs, with both sets repeated to one length


def outline_scores(outlines: Sequence[Mask], masks: Sequence[Mask]) -> OutlineScores:
    """All of one shape. Two empty masks are alike."""
    bits, count = np.stack([np.packbits(mask) for mask in (*outlines, *masks)]), len(outlines)
    shared = np.stack([np.bitwise_count(row & bits).sum(axis=1, dtype=np.int64) for row in bits])
    areas = shared.diagonal()
    overlaps = jaccard(shared, areas[:, None] - shared, areas - shared)
    across = overlaps[:count, count:]
    ged = overlaps[:count, :count].mean() + overlaps[count:, count:].mean() - 2 * across.mean()
    if min(across.shape) > 1:
        square = np.tile(across, [lcm(*across.shape) // side for side in across.shape])
        across = square[scipy.optimize.linear_sum_assignment(square, maximize=True)]
    return OutlineScores(max(float(ged), 0), float(across.mean()))
