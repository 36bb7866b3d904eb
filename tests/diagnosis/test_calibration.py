import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import brier_score_loss

from lesion_agreement import api
from lesion_agreement.diagnosis.ensembling import EnsembleSettings, build_ensemble
from lesion_agreement.errors import UserError
from lesion_agreement.scoring.class_calibration import calibrated, fit_calibration, fit_to_mean
from tests.diagnosis.test_training import train, write_images

SHARES = np.array([0.8, 0.15, 0.05])
LEAN = 0.75 * np.log(SHARES.max() / SHARES)


def gaussian_classes(shares, count):
    """Labels, and the log-likelihood of each class, from which Bayes' rule gives the true probabilities."""
    generator = np.random.default_rng(0)
    labels = generator.choice(3, count, p=shares)
    return labels, 1.5 * (1.5 * np.eye(3)[labels] + generator.normal(size=(count, 3)))


@pytest.mark.parametrize("validation_shares", [SHARES, [1 / 3] * 3])
def test_overconfident_and_leaning_scores_become_bayes_probabilities(validation_shares):
    labels, evidence = gaussian_classes(validation_shares, 20_000)
    scores = softmax(2.5 * evidence + LEAN + [0, 0.7, -0.4], axis=1)
    found = calibrated(scores[:, None], [fit_calibration(labels, scores, SHARES, LEAN)])
    assert abs(found - softmax(evidence + np.log(SHARES), axis=1)).max() < 0.03


def test_without_images_the_lean_is_exchanged_for_the_shares():
    labels, evidence = gaussian_classes(SHARES, 50)
    scores = softmax(evidence + LEAN, axis=1)
    found = calibrated(scores[:, None], [fit_calibration(labels[:0], scores[:0], SHARES, LEAN)])
    np.testing.assert_allclose(found, softmax(evidence + np.log(SHARES), axis=1), atol=1e-6)


def test_scores_of_zero_and_a_class_that_validation_lacks_leave_it_finite():
    scores = np.eye(3)[[0, 1, 1, 0]]
    found = calibrated(scores[:, None], [fit_calibration(np.array([0, 1, 0, 0]), scores, SHARES, LEAN)])
    assert (found > 0).all() and found.sum(1) == pytest.approx(1)


def test_the_mean_of_calibrated_members_is_too_unsure_until_it_is_calibrated_again():
    """Five members see independent evidence, so Bayes' rule adds it up."""
    generator, even = np.random.default_rng(0), np.full(3, 1 / 3)
    labels = generator.choice(3, 6000)
    evidence = 0.5 * (0.5 * np.eye(3)[labels, None] + generator.normal(size=(6000, 5, 3)))
    scores, own, new = softmax(3 * evidence, axis=2), slice(1000), slice(1000, None)
    members = [fit_calibration(labels[own], scores[own, at], even, np.zeros(3)) for at in range(5)]

    def overconfidence(probabilities):
        return probabilities.max(1).mean() - (probabilities.argmax(1) == labels[new]).mean()

    again = calibrated(scores[new], members, fit_to_mean(labels[own], scores[own], members))
    assert overconfidence(calibrated(scores[new], members)) < -0.15
    assert abs(overconfidence(again)) < 0.03
    assert abs(again - softmax(evidence[new].sum(1), axis=1)).mean() < 0.04


def test_every_command_takes_its_calibration_figures_from_the_probabilities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, test = write_images(tmp_path / "data", 24), write_images(tmp_path / "test", 8, first=100)
    keys = f"+test_sets.new={test}", "recipe=demo", "rare_boost=1", "trainer.steps_per_epoch=3", "jobs=1"
    train(data, tmp_path / "study", *keys, "seed=0")
    first, second = train(data, tmp_path / "study", *keys, "seed=1", "calibrate=false")
    with pytest.raises(UserError, match="Only some runs are calibrated"):
        api.analyze("study=study", "outcome=brier_score")
    with pytest.raises(UserError, match="calibrate=true"):
        api.load_predictor("study").probabilities(test.parent / "ISIC_0000100.png")
    train(data, tmp_path / "study", *keys, "seed=1", "calibrate=true")
    labels = pd.read_csv(data).set_index(pd.read_csv(data)["image"].str[:-4])["label"]
    counts = labels[first.read_table("split").query("split == 'train'")["image_id"]].value_counts()
    shares = first.calibration().set_index("label")["share"][counts.index]
    np.testing.assert_allclose(shares / shares.sum(), counts / counts.sum())

    def brier(checkpoint):
        api.predict(f"checkpoint={checkpoint}", f"images={test}", "output_dir=out")
        table = pd.read_csv("out/probabilities.csv", index_col="image").sort_index(axis=1)
        assert not np.allclose(table, pd.read_csv("out/predictions.csv")[table.columns], atol=0.01)
        expected = brier_score_loss(pd.read_csv(test)["label"], table, labels=table.columns)
        summary = api.evaluate("task=diagnosis", "predictions=out", f"data.root={test}").summary
        assert summary["brier_score"] == pytest.approx(expected)
        return expected, table

    results = api.analyze("study=study").results.set_index("run")["brier_score"]
    (one, of_first), (other, _), (_, both) = map(brier, (first.path, second.path, "study"))
    assert results[[first.name, second.name]].tolist() == pytest.approx([one, other], abs=1e-4)
    assert len(first.read_table("validation")) == first.calibration()["n_images"][0]
    assert "After calibration" in (tmp_path / "study/report.html").read_text()
    build_ensemble(EnsembleSettings(study="study", output_dir="ensemble"))
    stored = pd.read_csv("ensemble/predictions.csv")[[f"calibrated_{name}" for name in both]]
    np.testing.assert_allclose(stored, both, atol=1e-4)

    alone = api.predict(f"checkpoint={shutil.copy(first.best_checkpoint, '.')}", f"images={test}")
    np.testing.assert_allclose(alone.probabilities[list(of_first)], of_first)
    assert alone.table["image"].tolist() == alone.verdicts["image_id"].tolist()
    scores = alone.table[list(of_first)].to_numpy()
    chosen = of_first.to_numpy()[np.arange(len(scores)), scores.argmax(axis=1)]
    np.testing.assert_allclose(alone.verdicts["confidence"], chosen, atol=1e-5)
    least = api.load_predictor("best.ckpt").least_confidence
    assert alone.verdicts["reason"].str.contains("unsure").tolist() == (chosen < least).tolist()
