"""Overlap scores from confusion counts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lesion_agreement.masks.checks import Mask, as_masks


def jaccard(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union from pixel counts. Empty against empty is 1."""
    union = np.asarray(tp, dtype=np.float64) + np.asarray(fp) + np.asarray(fn)
    return np.divide(tp, union, out=np.ones_like(union), where=union > 0)


def dice(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> NDArray[np.float64]:
    """Dice's coefficient from pixel counts. Empty against empty is 1."""
    return jaccard(2 * np.asarray(tp), fp, fn)


def confusion_counts(prediction: Mask, truth: Mask) -> tuple[int, int, int, int]:
    """Pixels that are true positive, false positive, false negative and true negative."""
    prediction, truth = as_masks(prediction, truth)
    tp = int(np.count_nonzero(prediction & truth))
    fp, fn = int(np.count_nonzero(prediction)) - tp, int(np.count_nonzero(truth)) - tp
    return tp, fp, fn, truth.size - tp - fp - fn


def recall(found: ArrayLike, missed: ArrayLike) -> NDArray[np.float64]:
    """Sensitivity from (tp, fn), or specificity from (tn, fp). With nothing to find it is 1, as at ISIC."""
    return jaccard(found, 0, missed)
