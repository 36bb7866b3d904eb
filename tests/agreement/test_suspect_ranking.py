"""The ranking, with a stand-in network that knows the dark disk."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from lesion_agreement.agreement.evidence import estimate_kappas, evidence
from lesion_agreement.agreement.suspect_ranking import Judged, rank_masks, why_unreliable
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from tests.lesions import disk, write_lesions


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """40 images with two masks and 8 with one, of which one001 is shifted and one002 empty."""
    root = tmp_path_factory.mktemp("ranked")
    write_lesions(root / "data", 40)
    write_lesions(root / "data", 8, n_masks=1, seed=1, prefix="one")
    for name, spoil in ("one001", lambda mask: np.roll(mask, 15, 0)), ("one002", np.zeros_like):
        path = root / "data" / "targets" / f"{name}_segmentation_0.png"
        Image.fromarray(spoil(np.asarray(Image.open(path)))).save(path)
    return load_dataset(DataSettings(root=root / "data", size=64, mask_size=64), root / "cache")


def judged(data, folds=4, held_out=False):
    for fold in range(folds):
        part = data.subset(np.arange(len(data.images)) // 4 % folds == fold)
        dark = (part.pixels()[row].mean(-1) < 110 for row in range(len(part.images)))
        yield Judged(part, [gaussian_filter(each.astype(np.float32), 1) for each in dark], fold, held_out)


def test_spoilt_masks_rank_first_and_estimates_are_near_the_kappas(data):
    table = rank_masks(judged(data))
    assert table["calibrated"].all() and table["predicted_kappa"].is_monotonic_increasing
    assert table.query("n_masks == 1")["image_id"][:2].tolist() == ["one002", "one001"]
    lowest = table.dropna(subset="kappa").groupby("image_id")[["predicted_kappa", "kappa"]].min()
    assert (lowest["predicted_kappa"] < 0.7).equals(lowest["kappa"] < 0.5)


def test_a_ranking_is_unreliable_if_one_network_fails_or_the_estimates_miss_the_kappas(data):
    table = rank_masks(judged(data))
    assert not why_unreliable(table)
    first, *others = judged(data)
    blind = first._replace(probabilities=np.zeros_like(first.probabilities))
    assert "median kappa with the masks is 0.00" in why_unreliable(rank_masks([blind, *others]))
    assert "median kappa" in why_unreliable(rank_masks([blind, *others]).assign(kappa=np.nan))
    for estimates in 0.7, np.random.default_rng(0).permutation(table["predicted_kappa"]):
        assert "rank correlation" in why_unreliable(table.assign(predicted_kappa=estimates))


def test_networks_need_agree_no_better_than_the_annotators(data):
    table = rank_masks(judged(data)).assign(model_kappa=0.7)
    assert why_unreliable(table)
    assert not why_unreliable(table.assign(kappa=0.6 * table["kappa"]))


def test_the_holdout_is_ranked_and_informs_nothing(data):
    is_held = np.arange(48) < 12
    pool, holdout = data.subset(~is_held), data.subset(is_held)
    alone, both = rank_masks(judged(pool)), rank_masks([*judged(pool), *judged(holdout, 2, held_out=True)])
    assert both["held_out"].sum() == 24
    kept = both.query("held_out == 0").reset_index(drop=True)
    pd.testing.assert_frame_equal(kept.drop(columns="rank"), alone.drop(columns="rank"))


def test_an_images_other_masks_do_not_inform_its_estimate(data, monkeypatch):
    before = rank_masks(judged(data)).set_index("mask")["predicted_kappa"].sort_index()
    true = type(data).kappas
    monkeypatch.setattr(
        type(data),
        "kappas",
        lambda self, name: np.where(self.images["image_id"] == "img001", 0, true(self, name)),
    )
    changed = rank_masks(judged(data)).set_index("mask")["predicted_kappa"].sort_index() != before
    assert changed.any() and not changed.filter(like="img001").any()


def test_without_images_to_calibrate_on_the_networks_kappa_stands_in(data, caplog):
    table = rank_masks(judged(data.subset(np.arange(48) >= 40), 2))
    assert table["predicted_kappa"].equals(table["model_kappa"]) and not table["calibrated"].any()
    assert "Calibration needs 20" in caplog.text


def test_the_fit_recovers_a_known_law_and_never_rewards_worse_evidence():
    rows = np.random.default_rng(0).uniform(0.5, 0.95, (200, 4))
    kappas = 1.02 - 0.8 * np.sqrt(1.02 - rows[:, 0])
    np.testing.assert_allclose(estimate_kappas(rows[:99], kappas[:99], np.ones(99), rows[99:]), kappas[99:])
    perverse = estimate_kappas(
        rows, 1 - kappas, np.ones(200), np.array([[0.6, 0.5, 0.5, 0], [0.9, 0.5, 0.5, 0]])
    )
    assert perverse[0] <= perverse[1]


def test_a_mask_that_misses_the_lesion_gets_no_credit_for_a_clean_shape():
    careful = np.random.default_rng(0).uniform(0.8, 0.95, (50, 4))
    assert estimate_kappas(careful, np.full(50, 0.85), np.ones(50), np.array([[0.1, 0, 0, 3]])) == [0.1]


@pytest.mark.parametrize("mask", [disk(0, 0, 99), ~disk(0, 0, 99), disk(9, 9, 0)])
@pytest.mark.parametrize("probability", [0, 1])
def test_full_empty_and_tiny_masks_give_finite_evidence(mask, probability):
    found = evidence(mask, np.full((64, 64), probability, np.float32), np.zeros((32, 32, 3), np.uint8))
    assert np.isfinite(found).all()
