import json
import shutil

import numpy as np
import pandas as pd
import pytest
from isic_challenge_scoring import task2
from omegaconf import OmegaConf
from PIL import ExifTags, Image

from lesion_agreement.attributes.datamodule import AttributeDataModule
from lesion_agreement.attributes.settings import TrainSettings
from lesion_agreement.data.attributes import superpixels
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.errors import UserError
from lesion_agreement.evaluate import evaluate
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.predict import predict
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.scoring.attributes import pooled_jaccard
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.train import main
from lesion_agreement.training import readiness
from lesion_agreement.training.checkpoints import read_checkpoint
from tests.attributes.chequers import load, read, write_chequers

TINY = (
    *("task=attributes", "model.encoder=test_resnet", "model.pretrained=false", "trainer.accelerator=cpu"),
    *("data.size=32", "model.patch_size=16", "trainer.precision=32-true"),
    *("data.superpixels=1000", "thresholds=half", "loss.jaccard_weight=1", "loss.rare_weight=0"),
)


def train(folder, *overrides):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("sys.argv", ["train", *TINY, "output_dir=study", "cache_dir=cache", *overrides])
        main()
    return run_folders(folder / "study")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attributes")
    write_chequers(folder / "data", 16)
    write_chequers(folder / "unseen", 4, seed=1, prefix="ISIC_000000")
    return folder


@pytest.fixture(scope="module")
def runs(folder):
    short = "trainer.max_epochs=2", "trainer.steps_per_epoch=40", "optimizer.lr=0.01", "augmentation=none"
    sweep = "model=pooled,patches", "replicas=2", "batch_sizes.patches=16", "batch_sizes.pooled=4"
    found = train(folder, "data.root=data", "+test_sets.unseen=unseen", *short, *sweep)
    return {run.read_record().settings["model"]: run for run in found}


def masks_of(checkpoints, images, output, **options):
    paths = [run.path for run in checkpoints]
    cache = output.parent / "cache"
    predict(PredictSettings(checkpoint=paths, images=images, output_dir=output, cache_dir=cache, **options))
    return {file.name: read(file) for file in sorted(output.glob("*.png"))}


@pytest.mark.parametrize(("model", "least"), [("pooled", 0.7), ("patches", 0.45)])
def test_a_run_learns_and_scores_as_evaluate_and_the_official_scorer(runs, folder, model, least, tmp_path):
    counts = runs[model].read_table("counts")
    assert list(counts) == ["test_set", "image_id", "group", "attribute", "tp", "fp", "fn", "tn"]
    assert counts["attribute"].tolist() == list(ATTRIBUTES[:4]) * 4
    assert pooled_jaccard(counts) > least

    masks = masks_of([runs[model]], folder / "unseen", tmp_path / "masks")
    assert len(masks) == 20
    assert not any(mask.any() for name, mask in masks.items() if name[23:-4] in ATTRIBUTES[3:])
    keys = {"predictions": tmp_path / "masks", "output_dir": tmp_path / "scores", "cache_dir": tmp_path}
    evaluate(EvaluateSettings(task="attributes", data={"root": folder / "unseen"}, **keys))
    summary = json.loads((tmp_path / "scores" / "summary.json").read_text())
    assert summary["pooled_jaccard"] == pytest.approx(pooled_jaccard(counts), abs=1e-9)

    (tmp_path / "truth").mkdir()
    for file in (folder / "unseen").glob("*_attribute_*"):
        shutil.copy(file, tmp_path / "truth")
    official = task2.score(tmp_path / "truth", tmp_path / "masks")
    assert official["micro_average"]["jaccard"] == pytest.approx(pooled_jaccard(counts), abs=1e-9)


def test_a_grid_with_chosen_thresholds_needs_no_superpixels_and_predicts_as_it_scored(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr("skimage.segmentation.slic", None)
    data = f"data.root={folder / 'data'}", f"+test_sets.unseen={folder / 'unseen'}"
    short = "trainer.max_epochs=1", "trainer.steps_per_epoch=80", "optimizer.lr=0.01", "data.batch_size=4"
    keys = (
        "data.size=64",
        "data.superpixels=0",
        "thresholds=validation",
        "loss.rare_weight=0.5",
        "model.max_stride=16",
    )
    [run] = train(tmp_path, *data, *short, *keys, "augmentation=flips")
    stored = read_checkpoint(run.best_checkpoint)["description"]
    assert (stored["min_superpixels"], stored["thresholds"][3:]) == (0, [0.5, 0.5])
    assert 0.5 not in stored["thresholds"][:3]
    counts = run.read_table("counts")
    assert pooled_jaccard(counts) > 0.6
    masks = masks_of([run], folder / "unseen", tmp_path / "masks")
    for row in counts.itertuples():
        assert np.count_nonzero(masks[f"{row.image_id}_attribute_{row.attribute}.png"]) == row.tp + row.fp
    with pytest.raises(SystemExit, match="of 64 or more"):
        train(tmp_path, *data, "data.superpixels=0")
    with pytest.raises(SystemExit, match="4 or more, or 0 for a grid"):
        train(tmp_path, *data, "data.superpixels=3")


def test_the_checkpoint_has_the_threshold_of_its_epoch(runs):
    for run in runs.values():
        checkpoint = read_checkpoint(run.best_checkpoint)
        chosen = run.read_table("metrics")["min_superpixels"][checkpoint["epoch"]]
        assert checkpoint["description"]["min_superpixels"] == chosen


def test_a_given_threshold_is_stored_and_predict_can_lift_it(folder, tmp_path):
    steps = "trainer.max_epochs=1", "trainer.steps_per_epoch=2"
    [run] = train(tmp_path, f"data.root={folder / 'data'}", "model=patches", "min_superpixels=31", *steps)
    assert not run.read_table("counts")[["tp", "fp"]].any(axis=None)
    assert not any(map(np.any, masks_of([run], folder / "unseen", tmp_path / "stored").values()))
    lifted = masks_of([run], folder / "unseen", tmp_path / "lifted", min_superpixels=0)
    assert any(map(np.any, lifted.values()))


def test_only_pooled_masks_overlap_and_both_kinds_form_an_ensemble(runs, folder, tmp_path):
    layers = {}
    for name, members in {
        "pooled": [runs["pooled"]],
        "patches": [runs["patches"]],
        "both": runs.values(),
    }.items():
        masks = masks_of(members, folder / "unseen" / "ISIC_0000001.jpg", tmp_path / name, min_superpixels=0)
        layers[name] = np.array(list(masks.values()))
    assert layers["pooled"].sum(0).max() > 1
    assert layers["patches"].sum(0).max() == 1
    agreed = layers["pooled"] == layers["patches"]
    assert np.array_equal(layers["both"][agreed], layers["pooled"][agreed])


def test_the_predictor_gives_the_masks_that_predict_writes(runs, folder, tmp_path):
    photo = tmp_path / "a.png"  # with no superpixel map beside it
    Image.open(folder / "unseen" / "ISIC_0000001.jpg").save(photo)
    written = masks_of([runs["pooled"]], photo, tmp_path / "out", min_superpixels=0)
    masks = load_predictor(runs["pooled"].path, min_superpixels=0)(np.asarray(Image.open(photo)))
    assert masks.any()
    assert sorted(masks.sum((0, 1))) == sorted(map(np.count_nonzero, written.values()))


def test_missing_superpixels_are_computed_once_and_a_bad_image_spares_the_rest(
    runs, folder, tmp_path, monkeypatch
):
    (photos := tmp_path / "photos").mkdir()
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.open(folder / "data" / "lesion0.jpg").save(photos / "arm.jpg", exif=tags)
    first = masks_of([runs["pooled"]], photos, tmp_path / "first")
    assert {mask.shape for mask in first.values()} == {(48, 72)}
    assert {Image.open(file).getexif()[274] for file in (tmp_path / "first").glob("*.png")} == {6}
    assert [file.name for file in photos.iterdir()] == ["arm.jpg"]

    monkeypatch.setattr(superpixels, "compute_superpixels", None)
    (photos / "broken.jpg").write_bytes(b"not an image")
    with pytest.raises(UserError, match="1 of 2 images could not be read"):
        masks_of([runs["pooled"]], photos, tmp_path / "second")
    assert all(np.array_equal(read(tmp_path / "second" / name), mask) for name, mask in first.items())


def test_patch_batches_are_balanced_and_show_their_class(runs, folder, tmp_path):
    settings = TrainSettings(**OmegaConf.to_container(OmegaConf.load(runs["patches"].path / "config.yaml")))
    data, keys = (
        load(folder / "data", tmp_path),
        settings.data.model_dump(include={"superpixels", "batch_size"}),
    )
    batch, again, later = map(AttributeDataModule(data, data, patch_size=16, **keys).batch_at, [3, 3, 4])
    assert batch["image"].equal(again["image"]) and not batch["image"].equal(later["image"])
    allowed = pd.Series([tuple(row.nonzero()[:, 0].tolist()) for row in batch["allowed"]])
    assert allowed.value_counts().to_dict() == {(0,): 4, (1,): 4, (2,): 4, (4, 5): 4}  # 4 is unknown
    for bright, classes in zip(batch["image"][:, 8, 8] > 128, allowed, strict=True):
        assert bright[classes[0]] if len(classes) == 1 else not bright.any()


def test_the_experiment_is_the_papers_four_networks(folder, tmp_path, monkeypatch):
    plans = []
    monkeypatch.setattr(readiness, "get_ready", lambda given, _: plans.extend(given) or {})
    monkeypatch.chdir(tmp_path)
    keys = "experiment=recod_task2", f"data.root={folder / 'data'}", "cache_dir=cache", "dry_run=true"
    monkeypatch.setattr("sys.argv", ["train", *keys])
    main()
    designs = {(plan.settings.model.patch_size, plan.settings.data.fold) for plan in plans}
    assert designs == {(128, 0), (128, 1), (299, 0), (299, 1)}
    expected = {
        "model.encoder": "inception_v4.tf_in1k",
        "data.batch_size": 16,
        "augmentation": "none",
        "optimizer.name": "sgd",
        "optimizer.lr": 0.001,
        "optimizer.schedule": "step",
        "replicas": 16,
        "trainer.steps_per_epoch": 750,
        "trainer.max_epochs": 30,
    }
    assert expected.items() <= plans[0].settings.effective().items()
