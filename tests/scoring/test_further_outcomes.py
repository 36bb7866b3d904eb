import numpy as np
import pytest
from medpy.metric import binary
from scipy.ndimage import binary_erosion, distance_transform_edt, gaussian_filter
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score, mean_squared_error

from lesion_agreement import api
from lesion_agreement.scoring.counting import count_test_set
from lesion_agreement.scoring.soft import soft_scores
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


def test_a_runs_distances_are_medpys_and_its_surface_dice_the_share_within_a_hundredth(lesions, shared_cache):
    data = api.load_dataset(f"data.root={lesions}", f"cache_dir={shared_cache}").subset(np.arange(24) == 1)
    truth = data.conditioned("none")[0]
    predicted = np.roll(truth, (4, 1), (0, 1))
    row = count_test_set([predicted.astype(np.float32)], "test", data, ["none"])[0].iloc[0]
    assert row["hd95"] == pytest.approx(binary.hd95(predicted, truth))
    assert row["assd"] == pytest.approx(binary.assd(predicted, truth))
    one, other = (mask & ~binary_erosion(mask) for mask in (predicted, truth))
    distances = np.append(distance_transform_edt(~one)[other], distance_transform_edt(~other)[one])
    assert (
        0.2 < row["surface_dice"] == pytest.approx((distances <= 2.56).mean()) and row["surface_dice"] < 0.9
    )
