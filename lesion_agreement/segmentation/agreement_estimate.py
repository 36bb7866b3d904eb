"""How well other annotators would agree with a mask, from the prediction of a network that never saw it."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from lesion_agreement.masks.agreement import cohens_kappa
from lesion_agreement.masks.conditioning import Mask

Values = NDArray[np.float64]

LEAST_IMAGES = 20  # with several masks, to fit four numbers
_FLOOR = 0.02  # a disagreement this small is the outline's pixels, and must not dominate a logarithm


class Evidence(NamedTuple):
    model_kappa: float  # between the mask and the network's
    model_doubt: float  # 1 - kappa between two masks drawn from the network's probabilities
    raggedness: float  # the share of the mask's outline that its convex hull would save


def evidence(mask: Mask, probability: NDArray[np.float32]) -> Evidence:
    """Both are [M, M]."""
    share = float(probability.mean())
    chance = share * (1 - share)
    doubt = float((probability * (1 - probability)).mean()) / chance if chance else 1.0
    return Evidence(cohens_kappa(mask, probability > 0.5), doubt, _raggedness(mask))


def estimate_kappas(known: Values, kappas: Values, weights: Values, wanted: Values) -> Values:
    """Fit on the `known` masks' evidence [n, 3] and their images' kappas, and apply to `wanted`.

    The fit is linear in the logarithms of the disagreements. No slope may be negative, so that worse
    evidence never raises an estimate, even far outside the range that the known masks cover.
    """
    terms, outcome = _terms(known), np.log(1 - kappas + _FLOOR)
    centre, middle = np.average(terms, 0, weights), np.average(outcome, 0, weights)
    root = np.sqrt(weights)
    slopes, _ = nnls((terms - centre) * root[:, None], (outcome - middle) * root)
    return (1 + _FLOOR - np.exp(middle + (_terms(wanted) - centre) @ slopes)).clip(-1, 1)


def _terms(rows: Values) -> Values:
    return np.log(np.column_stack([1 - rows[:, 0], rows[:, 1:]]) + _FLOOR)


def _raggedness(mask: Mask) -> float:
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    length = sum(cv2.arcLength(outline, closed=True) for outline in outlines)
    if not length:
        return 1.0
    return max(0.0, 1 - cv2.arcLength(cv2.convexHull(np.vstack(outlines)), closed=True) / length)
