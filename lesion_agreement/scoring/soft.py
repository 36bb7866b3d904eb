"""A map of probabilities against the share of annotators who call each pixel lesion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.overlap import dice

_BINS = 10


class SoftScores(NamedTuple):
    soft_dice: float  # the mean Dice of the two maps, each cut at 0.1, 0.2, ... 0.9; a tie is lesion
    calibration_error: float  # their absolute difference within ten bins of probability, by its pixels
    brier_score: float  # their mean squared difference


def soft_scores(probability: NDArray[np.floating], masks: Sequence[Mask]) -> SoftScores:
    values, n_masks = probability.ravel(), len(masks)
    votes = np.sum(masks, axis=0, dtype=np.int16).ravel()
    cells = np.minimum((values * _BINS).astype(np.intp), _BINS - 1) * (n_masks + 1) + votes
    # Both [bin, votes]. All else is arithmetic on these two small tables.
    pixels, mass = (np.bincount(cells, w, _BINS * (n_masks + 1)).reshape(_BINS, -1) for w in (None, values))
    shares, cuts = np.arange(n_masks + 1) / n_masks, np.arange(1, _BINS)[:, None]
    predicted, true = np.arange(_BINS) >= cuts, np.arange(n_masks + 1) * _BINS >= cuts * n_masks
    tp, fp, fn = (
        ((rows @ pixels) * columns).sum(1)
        for rows, columns in ((predicted, true), (predicted, ~true), (~predicted, true))
    )
    squares = np.square(values).sum(dtype=float) - 2 * mass.sum(0) @ shares + pixels.sum(0) @ shares**2
    gaps = np.abs(mass.sum(1) - pixels @ shares).sum()
    return SoftScores(
        float(dice(tp, fp, fn).mean()), float(gaps) / values.size, max(squares, 0) / values.size
    )
