import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score, mean_squared_error

from lesion_agreement.scoring.counting import soft_scores
from tests.lesions import disk

MASKS = [disk(30, 30, 12), disk(33, 30, 15), disk(30, 28, 9), disk(0, 0, 1) & False]
PROBABILITY = gaussian_filter(disk(31, 33, 13).astype(np.float32), 4)


def test_soft_scores_are_scikit_learns_against_the_annotators_mean():
    scores, ours, mean = soft_scores(PROBABILITY, MASKS), PROBABILITY.ravel(), np.mean(MASKS, axis=0).ravel()
    dices = [f1_score(mean >= cut / 10, ours >= cut / 10, zero_division=1) for cut in range(1, 10)]
    assert scores.soft_dice == pytest.approx(np.mean(dices))
    assert scores.brier_score == pytest.approx(mean_squared_error(mean, ours), rel=1e-4)
    true, predicted = calibration_curve(np.ravel(MASKS), np.tile(ours, len(MASKS)), n_bins=10)
    pixels = np.histogram(ours, 10, (0, 1))[0]
    assert scores.calibration_error == pytest.approx(
        np.average(abs(true - predicted), weights=pixels[pixels > 0])
    )


def test_the_annotators_mean_itself_is_perfect():
    assert soft_scores(np.mean(MASKS, axis=0, dtype=np.float32), MASKS) == pytest.approx((1, 0, 0), abs=1e-7)
    assert soft_scores(0 * PROBABILITY, MASKS[-1:]) == (1, 0, 0)
