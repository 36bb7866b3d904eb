"""From probabilities to the superpixels of each mask, their pixel counts, and the thresholds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.scoring.attributes import COUNTS, pooled_jaccard

Chosen = NDArray[np.bool_]  # [superpixel, attribute]

_ABSENT = len(ATTRIBUTES)
_LEAST_SHARE = 0.1  # of an attribute's true area is marked, or the pooled score would give up the rare ones
_SURE = 1e-6
_TRIFLE = 0.01  # of the frame: with no more than this in doubt, empty masks are still likely right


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


def expected_jaccard(members: Sequence[NDArray], chosen: Chosen) -> float:
    """The pooled Jaccard that the members' own probabilities expect of an image's masks."""
    chances = np.mean([each[:, :_ABSENT] for each in members], axis=0)
    trifle = _TRIFLE * max(1, members[0].any(axis=1).sum())
    return float((chances[chosen].sum() + trifle) / (chosen.sum() + chances[~chosen].sum() + trifle))


def recentred(probabilities: NDArray, thresholds: Sequence[float] | None) -> NDArray:
    """[superpixel, 5], with the odds scaled so that each attribute's threshold becomes one half."""
    if thresholds is None:
        return probabilities
    own, cuts = probabilities[:, :_ABSENT].astype(float), np.array(thresholds)
    return own * (1 - cuts) / (own * (1 - cuts) + (1 - own) * cuts)


def best_thresholds(
    probabilities: NDArray, tallies: NDArray[np.void], known: NDArray[np.bool_]
) -> list[float]:
    """Each attribute's, for the highest pooled Jaccard. One that no image shows gets one half.

    `probabilities` and `tallies` are by image and superpixel, and `known` is [image, 5].
    """
    pixels = tallies["area"].sum(axis=1, keepdims=True)
    thresholds, curves, true = [0.5] * _ABSENT, {}, 0.0
    for attribute in range(_ABSENT):
        scored = known[:, attribute, None] & (tallies["area"] > 0)
        levels, level = np.unique(-probabilities[..., attribute][scored].astype(float), return_inverse=True)
        # From the highest probability down: the area that is marked, and the part of it that is right.
        marked, right = (
            np.bincount(level, (area / pixels)[scored]).cumsum()
            for area in (tallies["area"], tallies["marked"][..., attribute])
        )
        if right.any():
            true, first = true + right[-1], marked.searchsorted(_LEAST_SHARE * right[-1])
            between = -(levels + np.append(levels[1:], 0)) / 2
            curves[attribute] = np.stack([between.clip(_SURE, 1 - _SURE), right, marked - right])[:, first:]
    # Dinkelbach's method: the best ratio J = tp / (true + fp) also has the highest tp - J fp.
    jaccard, earlier = 0.0, -1.0
    while curves and jaccard > earlier:
        best = np.array([curve[:, (curve[1] - jaccard * curve[2]).argmax()] for curve in curves.values()])
        jaccard, earlier = best[:, 1].sum() / (true + best[:, 2].sum()), jaccard
        for attribute, threshold in zip(curves, best[:, 0].tolist(), strict=True):
            thresholds[attribute] = threshold
    return thresholds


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


def best_min_superpixels(counts: pd.DataFrame) -> int:
    """The lowest `min_superpixels` with the highest pooled Jaccard. It never erases every true find."""
    sizes = counts["n_superpixels"]
    erasable = sizes[(sizes > 0) & (sizes < sizes[counts["tp"] > 0].max())]
    return max([0, *sorted({size + 1 for size in erasable})], key=lambda least: jaccard_at(counts, least))
