"""One target from the masks of one image: a vote, the outline midway, their mean, or STAPLE.

Each function takes one or more masks of one shape. Identical masks, a single one and empty ones
included, come back unchanged.
"""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.checks import Mask, as_masks

Consensus = Literal["majority", "soft", "staple"]

_SETTLED = 1e-7  # ITK stops when no sensitivity or specificity moves further
_MOST_ITERATIONS = 100_000


def consensus(masks: Sequence[Mask], method: Consensus) -> NDArray:
    return {"majority": majority, "soft": soft_mean, "staple": staple}[method](masks)


def majority(masks: Sequence[Mask]) -> Mask:
    """Lesion where at least half of the masks say so. A tie is lesion, so two masks give their union."""
    return _votes(masks) >= (len(masks) + 1) // 2


def midway(masks: Sequence[Mask]) -> Mask:
    """The majority, but a tied pixel goes to the nearer side. Two masks give the outline between theirs."""
    votes, half = _votes(masks), len(masks) / 2
    lesion, skin = votes > half, votes < half
    if not lesion.any() or (lesion | skin).all():
        return lesion
    if not skin.any():  # half of the masks fill the frame, so the skin starts beyond it
        return midway([np.pad(mask, 1) for mask in as_masks(*masks)])[1:-1, 1:-1]
    to_lesion, to_skin = (
        cv2.distanceTransform((~side).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for side in (lesion, skin)
    )
    return to_lesion < to_skin


def soft_mean(masks: Sequence[Mask]) -> NDArray[np.float32]:
    """The share of the masks that call each pixel lesion."""
    return np.divide(_votes(masks), len(masks), dtype=np.float32)


def staple(masks: Sequence[Mask]) -> NDArray[np.float32]:
    """Each pixel's probability of lesion by STAPLE (Warfield et al., 2004), as SimpleITK computes it.

    Two masks cannot tell who is right: where one lies inside the other, the ring between them gets 0.5.
    """
    masks = as_masks(*masks)
    votes = _votes(masks)
    in_all = votes == len(masks)
    disputed = np.nonzero(((votes > 0) & ~in_all).ravel())
    if not len(disputed[0]):
        return in_all.astype(np.float32)
    # Pixels with the same votes get the same probability, so the fit needs only a count of each pattern.
    patterns, counts, pattern_of = _patterns([mask.ravel()[disputed] for mask in masks])
    unanimous = np.array([[False], [True]]).repeat(len(masks), axis=1)
    unanimous_counts = [votes.size - np.count_nonzero(votes), np.count_nonzero(in_all)]
    fitted = _fit(np.vstack([patterns, unanimous]), np.append(counts, unanimous_counts)).astype(np.float32)
    probabilities = np.where(in_all, fitted[-1], fitted[-2])
    probabilities.flat[disputed] = fitted[pattern_of]
    return probabilities


def staple_performance(masks: Sequence[Mask]) -> NDArray[np.float64]:
    """[mask, 2]: each one's sensitivity and specificity against `staple`. NaN without lesion, or skin."""
    lesion = staple(masks).astype(float)
    found, marked = np.array([(lesion[mask].sum(), np.count_nonzero(mask)) for mask in as_masks(*masks)]).T
    with np.errstate(invalid="ignore"):
        return np.column_stack([found / lesion.sum(), 1 - (marked - found) / (lesion.size - lesion.sum())])


def _votes(masks: Sequence[Mask]) -> NDArray[np.unsignedinteger]:
    masks = as_masks(*masks)
    votes = np.zeros(masks[0].shape, np.min_scalar_type(len(masks)))
    for mask in masks:
        votes += mask
    return votes


def _patterns(votes: Sequence[Mask]) -> tuple[Mask, NDArray[np.intp], NDArray[np.intp]]:
    """From each mask's [pixel] votes: the distinct [pattern, mask] votes, their counts, and each pixel's."""
    patterns, pattern_of = np.empty((1, 0), bool), np.zeros(len(votes[0]), np.intp)
    for vote in votes:
        split = 2 * pattern_of + vote
        counts = np.bincount(split)
        present = np.flatnonzero(counts)
        patterns = np.column_stack([patterns[present // 2], present % 2 == 1])
        pattern_of = (np.cumsum(counts > 0) - 1)[split]
    return patterns, counts[present], pattern_of


def _fit(patterns: Mask, counts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each pattern's probability of lesion, by expectation maximisation from the mean vote."""
    lesion = patterns.mean(axis=1)
    prior = counts @ lesion / counts.sum()
    previous = np.inf
    for _ in range(_MOST_ITERATIONS):
        pixels = np.array([lesion, 1 - lesion]) * counts
        # How often each mask says "lesion" on lesion and on skin: its sensitivity and 1 - specificity.
        rates = np.minimum(pixels @ patterns / pixels.sum(axis=1, keepdims=True), 1)[:, None]
        if_lesion, if_skin = np.where(patterns, rates, 1 - rates).prod(axis=2)
        total = prior * if_lesion + (1 - prior) * if_skin
        lesion = np.divide(prior * if_lesion, total, out=lesion, where=total > 0)  # 0: no pixel has it
        if np.abs(rates - previous).max() <= _SETTLED:
            break
        previous = rates
    return lesion
