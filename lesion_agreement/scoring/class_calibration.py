"""From a classifier's decision scores, which overstate rare classes on purpose, to probabilities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # it loads optimize when that is used, so applying a calibration need not wait for it
from numpy.typing import NDArray

from lesion_agreement.scoring.intervals import Floats

_LEAST = 1e-30  # keeps the logarithm of a score finite


def fit_calibration(labels: NDArray[np.intp], scores: Floats, shares: Floats, lean: Floats) -> pd.DataFrame:
    """Temperature scaling with an offset for each class, fitted to images that are weighted to `shares`.

    `lean` [k] is what the logits hold beyond those for equally common classes. With few images, the fit stays
    near the calibration that only takes that off, and adds the logarithm of the shares.
    """
    evidence, counts = np.log(scores.clip(_LEAST)) - lean, np.bincount(labels, minlength=len(shares))
    weights = (shares * len(labels) / counts.clip(1))[labels]

    def offsets(changes: Floats) -> Floats:
        return np.log(shares) + changes[1:]

    def surprise(changes: Floats) -> float:
        logs = _log_softmax(np.exp(changes[0]) * evidence + offsets(changes))
        return changes @ changes / 2 - weights @ logs[np.arange(len(labels)), labels]

    changes = scipy.optimize.minimize(surprise, np.zeros(1 + len(shares)), method="L-BFGS-B").x
    scale = np.exp(changes[0])
    return pd.DataFrame({"share": shares, "scale": scale, "offset": offsets(changes) - scale * lean})


def fit_to_mean(
    labels: NDArray[np.intp], scores: Floats, calibrations: Sequence[pd.DataFrame]
) -> pd.DataFrame:
    """Calibrate the mean of calibrated members, which is too unsure. `scores` is [image, member, k]."""
    shares = np.mean([each["share"] for each in calibrations], axis=0)
    return fit_calibration(labels, calibrated(scores, calibrations), shares, np.log(shares))


def calibrated(
    scores: Floats, calibrations: Sequence[pd.DataFrame], of_mean: pd.DataFrame | None = None
) -> Floats:
    """Calibrate each member, average them, and apply `fit_to_mean`: [image, member, k] to [image, k]."""
    scales, offsets = (np.array([each[name] for each in calibrations], float) for name in ("scale", "offset"))
    mean = np.exp(_log_softmax(scales * np.log(scores.clip(_LEAST)) + offsets)).mean(axis=1)
    return mean if of_mean is None else calibrated(mean[:, None], [of_mean])


def _log_softmax(logits: Floats) -> Floats:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
