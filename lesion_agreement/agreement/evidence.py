"""How well other annotators would agree with a mask, from the prediction of a network that never saw it."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy  # it loads optimize when that is used, which spares predict a quarter of a second
from numpy.typing import NDArray

from lesion_agreement.masks.agreement import cohens_kappa
from lesion_agreement.masks.conditioning import Mask, condition

Values = NDArray[np.float64]

LEAST_IMAGES = 20  # with several masks, to fit five numbers
_FLOOR = 0.02  # a disagreement this small is the outline's pixels, and must not dominate a logarithm
_BAND = 7 / 256  # of the image's side: how far on each side of the outline its contrast is taken
_NOISE = 5  # grey levels, for masks over an even area


class Evidence(NamedTuple):
    model_kappa: float  # between the mask and the network's
    model_doubt: float  # 1 - kappa between the network's narrowest and widest outline
    concavity: float  # the share of the mask's convex hull that it leaves empty
    edge_contrast: float  # how much darker it is just inside the outline, over the spread within the mask


def evidence(mask: Mask, probability: NDArray[np.float32], image: NDArray[np.uint8]) -> Evidence:
    """mask and probability [M, M]; the RGB image may have another size."""
    return Evidence(
        cohens_kappa(mask, probability > 0.5),
        1 - cohens_kappa(probability > 0.9, probability > 0.1),
        _concavity(mask),
        _edge_contrast(mask, image),
    )


def estimate_kappas(known: Values, kappas: Values, weights: Values, wanted: Values) -> Values:
    """Fit on the `known` masks' evidence [n, 4] and their images' kappas, and apply to `wanted`.

    The fit is linear in the logarithm of 1 - kappa. No slope may be negative, so that worse
    evidence never raises an estimate. Real annotators are seldom grossly wrong, so the fit cannot learn how
    bad a swapped or shifted mask is: an estimate is never above the mask's kappa with the network.
    """
    terms, outcome = evidence_terms(known), np.log(1 - kappas + _FLOOR)
    centre, middle = np.average(terms, 0, weights), np.average(outcome, 0, weights)
    root = np.sqrt(weights)
    slopes, _ = scipy.optimize.nnls((terms - centre) * root[:, None], (outcome - middle) * root)
    fitted = 1 + _FLOOR - np.exp(middle + (evidence_terms(wanted) - centre) @ slopes)
    return fitted.clip(-1, wanted[:, 0])


def evidence_terms(rows: Values) -> Values:
    """The columns of `Evidence`, such that more is worse."""
    return np.column_stack([np.log(np.column_stack([1 - rows[:, 0], rows[:, 1:3]]) + _FLOOR), -rows[:, 3]])


def _concavity(mask: Mask) -> float:
    return 1 - mask.sum() / condition(mask, "hull_only").sum() if mask.any() else 1.0


def _edge_contrast(mask: Mask, image: NDArray[np.uint8]) -> float:
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), mask.shape)
    square = np.ones((2 * max(1, round(_BAND * len(mask))) + 1,) * 2, np.uint8)
    outside = (cv2.dilate(mask.view(np.uint8), square) > 0) & ~mask
    inside = (cv2.erode(mask.view(np.uint8), square) == 0) & mask
    if not outside.any():  # empty or full
        return 0.0
    return float((grey[outside].mean() - grey[inside].mean()) / (grey[mask].std() + _NOISE))
