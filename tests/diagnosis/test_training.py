"""`train task=diagnosis`, and `predict` and `ensemble` on what it leaves."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import zoom
from sklearn.metrics import balanced_accuracy_score, log_loss

from lesion_agreement import train as train_command
from lesion_agreement.cli.job import run_settings
from lesion_agreement.diagnosis.ensembling import EnsembleSettings, build_ensemble
from lesion_agreement.errors import UserError
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.predict import predict
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.scoring.diagnosis import from_table
from lesion_agreement.training.checkpoints import read_checkpoint

TINTS = {"MEL": (190, 70, 70), "NV": (70, 190, 70), "BCC": (70, 70, 190)}
SEVEN = ["MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]


def write_images(folder, n_lesions, first=0, names=tuple(TINTS)):
    """Two images of each lesion. Half of the lesions are of the second class."""
    folder.mkdir()
    rows = []
    for number in range(first, first + 2 * n_lesions):
        kind = (0, 1, 2, 1)[number // 2 % 4]
        texture = zoom(np.random.default_rng(number).normal(0, 25, (6, 8, 3)), (8, 8, 1), order=1)
        pixels = np.clip(texture + list(TINTS.values())[kind], 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"ISIC_{number:07d}.png")
        rows.append({"image": f"ISIC_{number:07d}.png", "label": names[kind], "group": f"g{number // 2}"})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def train(manifest, study, *overrides):
    words = [
        *("task=diagnosis", f"data.root={manifest}", f"output_dir={study}", f"cache_dir={study}-cache"),
        *("model.encoder=test_resnet", "model.pretrained=false", "data.size=32", "data.batch_size=8"),
        *("trainer.accelerator=cpu", "trainer.precision=32-true", "trainer.max_epochs=1"),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["train", *words, *overrides])
        train_command.main()
    return run_folders(study)


def predicted(checkpoint, images, folder, **keys):
    predict(PredictSettings(checkpoint=checkpoint, images=images, output_dir=folder, **keys))
    return pd.read_csv(folder / "predictions.csv", index_col="image")


def stored(run, test_set):
    table = run.read_table("predictions").query("test_set == @test_set").set_index("image_id")
    return table.filter(regex="^p_")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosis")
    write_images(folder / "data", 40)
    write_images(folder / "other", 4, first=1000)
    return folder


@pytest.fixture(scope="module")
def runs(root):
    """The paper's way at a small scale, with two seeds."""
    return train(
        root / "data" / "labels.csv",
        root / "study",
        *(f"+test_sets.other={root / 'other' / 'labels.csv'}", "data.always_hold_out=true", "seed=0,1"),
        *("recipe=paper", "replicas.holdout=3", "replicas.test=5"),
        # A higher rate or smaller batches leave the last step, and so the score, to chance.
        *("optimizer.lr=0.02", "data.batch_size=16", "trainer.max_epochs=6"),
    )


def test_a_run_learns_and_keeps_the_epoch_of_the_lowest_validation_loss(runs):
    for run in runs:
        table = run.read_table("predictions")
        assert list(table) == ["test_set", "image_id", "group", "label", *(f"p_{name}" for name in SEVEN)]
        labels, probabilities, _ = from_table(table)
        assert probabilities.sum(axis=1) == pytest.approx(1)
        assert balanced_accuracy_score(labels, probabilities.argmax(axis=1)) > 0.9
        assert run.read_record().best_epoch == run.read_table("metrics")["val_loss"].idxmin()


def test_validation_is_the_kept_network_in_evaluation_mode_on_one_replica(runs, root, tmp_path):
    run = runs[0]
    truth = pd.read_csv(root / "data" / "labels.csv")
    truth = truth.set_index(truth["image"].str.removesuffix(".png"))["label"]
    ids = run.read_table("split").groupby("split")["image_id"].agg(list)
    counts, labels = truth[ids["train"]].value_counts(), truth[ids["validation"]]
    table = predicted(run.path, root / "data", tmp_path, replicas=1).loc[labels.index]
    expected = log_loss(
        labels, table[sorted(SEVEN)], labels=sorted(SEVEN), sample_weight=labels.map(counts.max() / counts)
    )
    assert run.read_record().val_score == pytest.approx(expected, abs=1e-4)


def test_predict_repeats_the_stored_predictions_whatever_the_names_and_the_company(runs, root, tmp_path):
    table = predicted(runs[0].path, root / "other", tmp_path / "all")
    assert table.to_numpy() == pytest.approx(stored(runs[0], "other").loc[table.index].to_numpy(), abs=1e-5)
    renamed = shutil.copy(root / "other" / f"{table.index[6]}.png", tmp_path / "=renamed.png")
    alone = predicted(runs[0].path, renamed, tmp_path / "one")
    assert alone.loc["'=renamed"].to_numpy() == pytest.approx(table.iloc[6].to_numpy(), abs=1e-5)
    assert not np.allclose(predicted(runs[0].path, renamed, tmp_path / "one", seed=1), alone, atol=1e-6)


def test_the_predictor_takes_a_path_or_pixels(runs, root):
    expected, predictor = stored(runs[0], "other").iloc[0], load_predictor(runs[0].path)
    path = root / "other" / f"{expected.name}.png"
    for image in path, np.asarray(Image.open(path)):
        assert predictor(image).to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_the_official_scorer_takes_the_file(runs, root, tmp_path, monkeypatch):
    scorer = pytest.importorskip("isic_challenge_scoring.classification")
    monkeypatch.setattr(pd.DataFrame, "applymap", pd.DataFrame.map, raising=False)
    table = predicted(runs[0].path, root / "other", tmp_path)
    labels = np.array([*SEVEN, "NV"])  # the scorer needs a true image of every class
    truth = pd.DataFrame({name: 1.0 * (labels == name) for name in SEVEN}, table.index)
    truth.to_csv(tmp_path / "truth.csv")
    score = scorer.ClassificationScore.from_file(
        tmp_path / "truth.csv", tmp_path / "predictions.csv", scorer.ClassificationMetric.BALANCED_ACCURACY
    )
    assert score.overall == pytest.approx(balanced_accuracy_score(labels, table.idxmax(axis=1)))


def test_an_unreadable_image_loses_only_its_own_row(runs, root, tmp_path):
    images = shutil.copytree(root / "other", tmp_path / "images", ignore=shutil.ignore_patterns("*.csv"))
    (images / "ISIC_0001002.png").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"(?s)1 of 8 images.*ISIC_0001002"):
        predicted(runs[0].path, images, tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "predictions.csv", index_col="image")
    expected = stored(runs[0], "other").drop("ISIC_0001002")
    assert table.loc[expected.index].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert len(table) == 7


@pytest.mark.parametrize("method", ["mean", "best", "stack"])
def test_a_moved_ensemble_predicts_what_it_stored(method, runs, root, tmp_path, monkeypatch):
    monkeypatch.setattr("lesion_agreement.diagnosis.ensembling.diagnosis_section", lambda *_: "")
    study = shutil.copytree(root / "study", tmp_path / "study")
    build_ensemble(EnsembleSettings(study=study, method=method))
    folder = study.rename(tmp_path / "moved") / "ensembles" / method
    expected = pd.read_csv(folder / "predictions.csv").query("test_set == 'other'").filter(regex="^p_")
    table = predicted(folder, root / "other", tmp_path / "out")
    assert table.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)
    if method == "mean":
        mean = (stored(runs[0], "other") + stored(runs[1], "other")).to_numpy() / 2
        assert table.to_numpy() == pytest.approx(mean, abs=1e-5)
        assert predicted(tmp_path / "moved", root / "other", tmp_path / "out").equals(table)


def test_a_renamed_copy_of_a_holdout_image_does_not_score_what_it_fitted(runs, root, tmp_path):
    held_out = stored(runs[0], "holdout").index[0]
    manifest = write_images(tmp_path / "more", 2, first=2000)
    shutil.copy(root / "data" / f"{held_out}.png", tmp_path / "more" / "ISIC_0002000.png")
    pd.read_csv(manifest).drop(columns="group").to_csv(manifest, index=False)
    keys = ("data.always_hold_out=true", f"+test_sets.more={manifest}", "replicas.test=1")
    train(root / "data" / "labels.csv", tmp_path / "study", *keys)
    scores = build_ensemble(EnsembleSettings(study=tmp_path / "study", method="best"))
    assert scores.set_index("test_set").loc["more", "n_images"] == 3


def test_own_classes_and_workers(runs, tmp_path):
    manifest = write_images(tmp_path / "data", 12, names=("007", "=risk", "naevus, blue"))
    [alone], [helped] = (train(manifest, tmp_path / f"s{n}", f"data.num_workers={n}") for n in (0, 1))
    weights = [read_checkpoint(run.best_checkpoint)["state_dict"] for run in (alone, helped)]
    assert all(torch.equal(values, weights[1][name]) for name, values in weights[0].items())
    assert set(predicted(alone.path, manifest, tmp_path / "out")) == {"007", "'=risk", "naevus, blue"}
    with pytest.raises(UserError, match="one list of classes"):
        predicted([alone.path, runs[0].path], manifest, tmp_path / "out")


def test_the_experiment_is_the_papers(monkeypatch):
    jobs = []

    def read(grid, config, loader, _):
        jobs.extend(run_settings(loader.load_sweep_config(config, list(words))) for words in grid)

    monkeypatch.setattr("lesion_agreement.cli.sweep.run_sweep", read)
    monkeypatch.setattr("sys.argv", ["train", "experiment=recod_task3", "data.root=somewhere"])
    train_command.main()
    networks = {"inception_v4.tf_in1k": 299, "resnet152.tv_in1k": 224, "densenet161.tv_in1k": 224}
    assert sorted((job.model.encoder, job.data.size, job.data.fold) for job in jobs) == sorted(
        (*network, fold) for network in networks.items() for fold in range(5)
    )
    paper = {
        "optimizer.name": "sgd",
        "optimizer.lr": 1e-3,
        "optimizer.momentum": 0.9,
        "data.batch_size": 32,
        "optimizer.schedule": "plateau",
        "trainer.patience": 22,
        "balance": "weights",
        "augmentation": "scenario_j",
        "replicas.holdout": 32,
        "replicas.test": 128,
    }
    for job in jobs:
        assert paper.items() <= job.effective().items()
        assert (job.applied_monitor(), job.data.val_fraction, job.data.test_fraction) == (
            "val_loss",
            0.1,
            0.1,
        )
