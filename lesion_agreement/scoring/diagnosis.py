"""Scores of class probabilities, by the rules of the ISIC challenge's Task 3.

`labels` is int [n], a class's position; `probabilities` is [n, k]. `weights` says how often each image
counts: [n], or [resample, n], which adds that first axis to the result. What has no image to rest on is NaN.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lesion_agreement.scoring.intervals import Floats

UNDECIDED = -1
UNSCORED_IMAGE = "ISIC_0035068"  # the challenge asks for its row, and gives it no weight
CALIBRATION_BINS = 10
CALIBRATED = "calibrated_"  # begins the name of a class's column of calibrated probabilities


class Calibration(NamedTuple):
    """Per bin of the highest probability, in equal steps from 0 to 1."""

    images: Floats
    confidence: Floats
    accuracy: Floats


def from_table(predictions: pd.DataFrame) -> tuple[NDArray[np.intp], Floats, tuple[str, ...]]:
    """Labels, probabilities and classes of a table with `label` and a `p_<class>` for every class."""
    columns = [name for name in predictions.columns if name.startswith("p_")]
    classes = tuple(name.removeprefix("p_") for name in columns)
    labels = pd.Index(classes).get_indexer(predictions["label"])
    if (labels < 0).any():
        raise ValueError(f"The label {predictions['label'][labels < 0].iloc[0]!r} is none of {classes}.")
    return labels, predictions[columns].to_numpy(float), classes


def calibrated_or_own(predictions: pd.DataFrame) -> Floats:
    """What calibration is judged by: `calibrated_<class>` in the rows that have it, else `p_<class>`."""
    _, own, classes = from_table(predictions)
    calibrated = predictions.reindex(columns=[CALIBRATED + name for name in classes]).to_numpy(float)
    return np.where(np.isnan(calibrated), own, calibrated)


def with_calibrated(predictions: pd.DataFrame, probabilities: Floats) -> pd.DataFrame:
    names = [CALIBRATED + name for name in from_table(predictions)[2]]
    return predictions.assign(**dict(zip(names, probabilities.T, strict=True)))


def scored_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Without the one image that the challenge does not score."""
    return table[table["image_id"] != UNSCORED_IMAGE]


def table_scores(predictions: pd.DataFrame, weights: ArrayLike = 1) -> dict[str, Floats]:
    """Every score of such a table by name, with `recall_<class>` and `auc_<class>`."""
    labels, probabilities, classes = from_table(predictions)
    ranks, calibrated = probabilities, calibrated_or_own(predictions)
    if "role" in predictions:  # two models' rows are mixed, and their probabilities may differ in scale
        ranks = pd.DataFrame(probabilities).groupby(predictions["role"].to_numpy()).rank().to_numpy()
    by_class = {"recall": recalls(labels, probabilities, weights), "auc": aucs(labels, ranks, weights)}
    return {
        "balanced_accuracy": mean_over_classes(by_class["recall"]),
        "accuracy": accuracy(labels, probabilities, weights),
        "mean_auc": mean_over_classes(by_class["auc"]),
        "calibration_error": calibration_error(labels, calibrated, weights),
        "brier_score": brier_score(labels, calibrated, weights),
    } | {
        f"{score}_{name}": values[..., index]
        for score, values in by_class.items()
        for index, name in enumerate(classes)
    }


def decisions(probabilities: ArrayLike) -> NDArray[np.intp]:
    """The most probable class, or UNDECIDED where several share the top: the challenge counts that wrong."""
    values = np.asarray(probabilities)
    is_top = values == values.max(axis=-1, keepdims=True)
    return np.where(is_top.sum(axis=-1) == 1, values.argmax(axis=-1), UNDECIDED)


def confusion_matrix(labels: ArrayLike, probabilities: ArrayLike) -> NDArray[np.intp]:
    """[true class, predicted class] counts, with one more column for the undecided images."""
    n_classes = np.shape(probabilities)[1]
    counts = np.zeros((n_classes, n_classes + 1), np.intp)
    np.add.at(counts, (np.asarray(labels), decisions(probabilities)), 1)
    return counts


def recalls(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Floats:
    """[k]: the share of each class's images that were given that class."""
    return _means_by(labels, np.shape(probabilities)[1], _is_right(labels, probabilities), weights)


def balanced_accuracy(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Floats:
    """The mean recall of the classes that have images. A float, unless `weights` has resamples."""
    return mean_over_classes(recalls(labels, probabilities, weights))


def accuracy(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Floats:
    return _mean(_is_right(labels, probabilities), weights)


def aucs(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Floats:
    """[k]: how often an image of the class outranks one of another class; a tie counts half."""
    labels = np.asarray(labels)
    by_image = np.ascontiguousarray(_weights(weights, len(labels)).T)  # so that picking images copies rows
    areas = []
    for index, scores in enumerate(np.asarray(probabilities).T):
        own, others = np.flatnonzero(labels == index), np.flatnonzero(labels != index)
        others = others[np.argsort(scores[others])]
        running = np.zeros((len(others) + 1, *by_image.shape[1:]))
        np.cumsum(by_image[others], axis=0, out=running[1:])
        below, up_to = (running[scores[others].searchsorted(scores[own], side)] for side in ("left", "right"))
        wins = (by_image[own] * (below + up_to)).sum(axis=0) / 2
        areas.append(_ratio(wins, by_image[own].sum(axis=0) * running[-1]))
    return np.stack(areas, axis=-1)


def calibration(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Calibration:
    """How often the most probable class is right, against the probability that it was given."""
    confidence = _normalised(probabilities).max(axis=1)
    # A bin holds its upper end. Rounding keeps 0.7 there, whatever its last bit.
    bins = np.ceil(np.round(confidence * CALIBRATION_BINS, 9)).astype(np.intp) - 1
    return Calibration(
        _weights(weights, len(bins)) @ np.eye(CALIBRATION_BINS)[bins],
        _means_by(bins, CALIBRATION_BINS, confidence, weights),
        _means_by(bins, CALIBRATION_BINS, _is_right(labels, probabilities), weights),
    )


def calibration_error(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Floats:
    """The expected calibration error: the gap between confidence and accuracy, over the bins' images."""
    images, confidence, right = calibration(labels, probabilities, weights)
    return _ratio(np.nansum(images * np.abs(confidence - right), axis=-1), images.sum(axis=-1))


def brier_score(labels: ArrayLike, probabilities: ArrayLike, weights: ArrayLike = 1) -> Floats:
    """The squared distance from the one-hot truth: 0 at best, 2 at worst."""
    values = _normalised(probabilities)
    return _mean(((values - np.eye(values.shape[1])[np.asarray(labels)]) ** 2).sum(axis=1), weights)


def mean_over_classes(scores: Floats) -> Floats:
    """The mean over the last axis, of the classes that have a score."""
    return _ratio(np.nansum(scores, axis=-1), np.isfinite(scores).sum(axis=-1))


def _means_by(kinds: ArrayLike, n_kinds: int, values: NDArray, weights: ArrayLike) -> Floats:
    """The weighted mean of `values` among the images of each kind."""
    member, counts = np.eye(n_kinds)[np.asarray(kinds)], _weights(weights, len(values))
    return _ratio(counts @ (member * values[:, None]), counts @ member)


def _is_right(labels: ArrayLike, probabilities: ArrayLike) -> NDArray[np.bool_]:
    return decisions(probabilities) == np.asarray(labels)


def _normalised(probabilities: ArrayLike) -> Floats:
    """Rows that add up to 1, which the challenge does not ask for. A row of zeros favours no class."""
    values = np.asarray(probabilities, float)
    return np.nan_to_num(_ratio(values, values.sum(axis=1, keepdims=True)), nan=1 / values.shape[1])


def _mean(values: NDArray, weights: ArrayLike) -> Floats:
    counts = _weights(weights, len(values))
    return _ratio(counts @ values, counts.sum(axis=-1))


def _weights(weights: ArrayLike, n_images: int) -> Floats:
    return np.ones(n_images) * np.asarray(weights, float)


def _ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(part) / np.asarray(whole)
