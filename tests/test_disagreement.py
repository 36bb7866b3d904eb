"""Outlines, styles and the band, through the commands."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import binary_dilation

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.runs.checkpoints import checkpoint_identity
from lesion_agreement.runs.folder import RunFolder, run_folders
from lesion_agreement.scoring.band import band_margin
from lesion_agreement.training.checkpoints import read_checkpoint
from tests.budgets import tiny_budget
from tests.known_networks import ellipse, jaccard, known_checkpoint, photograph
from tests.lesions import write_lesions

TINY = (*tiny_budget("segmentation"), "recipe=demo", "jobs=1", "test_conditionings=[none]")
LEARNS = ("trainer.max_epochs=2", "trainer.steps_per_epoch=150", "optimizer.lr=0.02", "augmentation=none")


def read(path):
    return np.asarray(Image.open(path)) > 0


def two_annotators(root, count, seed, prefix):
    """Wanda leaves a margin of five pixels, and Tim none."""
    write_lesions(root, count, n_masks=1, seed=seed, prefix=prefix)
    rows = []
    for path in sorted(root.glob("targets/*")):
        name = path.name.partition("_")[0]
        Image.fromarray(binary_dilation(read(path), iterations=5)).save(
            wide := f"{path}".replace("_0.", "_1.")
        )
        rows += [(f"inputs/{name}.jpg", path, "Tim"), (f"inputs/{name}.jpg", wide, "Wanda")]
    pd.DataFrame(rows, columns=["image", "mask", "annotator"]).to_csv(root / "manifest.csv", index=False)
    return root


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("disagreement")
    two_annotators(home / "data", 100, 2, "img"), two_annotators(home / "test", 12, 3, "new")
    return home


@pytest.fixture(scope="module")
def keys(home):
    return (
        *TINY,
        f"data.root={home / 'data'}",
        f"+test_sets.new={home / 'test'}",
        f"cache_dir={home / 'cache'}",
    )


@pytest.fixture(scope="module")
def run(home, keys):
    heads = "model.outlines=2", "model.styles=Annotator"
    return RunFolder(api.train(*keys, *LEARNS, *heads, f"output_dir={home / 'study'}").runs["folder"][0])


@pytest.fixture
def predict(run, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = (
        f"checkpoint={run.path}",
        f"images={home / 'test'}",
        "output_dir=out",
        f"cache_dir={home / 'cache'}",
    )
    return lambda *keys: api.predict(*given, *keys)


def truths(home, number):
    return [read(path) for path in sorted(home.glob(f"test/targets/*_{number}.png"))]


def test_the_outlines_are_the_annotators_and_the_ged_chooses_the_epoch(run, home, predict):
    predict()
    for index, masks in enumerate(zip(truths(home, 0), truths(home, 1), strict=True)):
        outlines = sorted((read(f"out/outlines/new{index:03}_{k}.png") for k in range(2)), key=np.sum)
        assert jaccard(outlines[0], masks[0]) > jaccard(outlines[0], masks[1])
        assert jaccard(outlines[1], masks[1]) > jaccard(outlines[1], masks[0])
    assert run.read_record().val_score == pytest.approx(run.read_table("metrics")["val_ged"].min())


def test_a_run_evaluate_and_import_runs_give_one_ged(run, home, predict, tmp_path):
    predict()
    stored = run.read_table("counts")[["ged", "matched_jaccard"]].mean()
    given = "predictions=out", f"data.root={home / 'test'}"
    summary = api.evaluate(*given, "output_dir=scores").summary
    assert [summary["ged"], summary["matched_jaccard"]] == pytest.approx(stored.tolist(), abs=0.005)
    shutil.copytree(home / "study", "study")
    api.import_runs(*given, "study=study", "method=copy", "cache_dir=cache")
    assert api.analyze("study=study", "outcome=ged").results["ged"].tolist() == pytest.approx(
        [summary["ged"]] * 2, abs=0.005
    )

    (tmp_path / "out/outlines/new003_1.png").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"new003_1\.png"):
        api.evaluate(*given)
    (tmp_path / "out/outlines/new003_1.png").unlink()
    with pytest.raises(UserError, match="fewer than 2 for new003"):
        api.evaluate(*given)
    shutil.rmtree("out/outlines")
    alone = api.evaluate(*given, "output_dir=scores").summary
    assert alone["ged"] > summary["ged"] and alone["matched_jaccard"] == pytest.approx(alone["jaccard"])


@pytest.mark.parametrize(("style", "own"), [("tim", 0), ("WANDA", 1)])
def test_the_network_draws_in_a_style_by_name_or_by_example(run, home, predict, style, own, tmp_path):
    def drawn():
        return np.array([read(path) for path in sorted(tmp_path.glob("out/*.png"))])

    predict(f"style={style}")
    named = drawn()
    assert jaccard(named, np.array(truths(home, own))) > jaccard(named, np.array(truths(home, 1 - own))) + 0.1
    (tmp_path / "mine").mkdir()
    for name in "new000", "new001":
        shutil.copy(home / f"test/inputs/{name}.jpg", "mine")
        shutil.copy(home / f"test/targets/{name}_segmentation_{own}.png", f"mine/{name}_segmentation.png")
    predict("style_from=mine")
    assert np.array_equal(drawn(), named)
    with pytest.raises(UserError, match="new000, new001"):
        api.evaluate("predictions=out", f"data.root={home / 'test'}")


def test_the_validation_masks_choose_the_style_among_sources(home, tmp_path):
    for name, number, part in ("tight", 0, slice(60)), ("wide", 1, slice(60, 100)):
        (tmp_path / name).mkdir()
        for image in sorted(home.glob("data/inputs/*"))[part]:
            shutil.copy(image, tmp_path / name)
            mask = home / f"data/targets/{image.stem}_segmentation_{number}.png"
            shutil.copy(mask, tmp_path / name / f"{image.stem}_segmentation.png")
    data = f"data.root={tmp_path / 'wide'}", f"data.extra={tmp_path / 'tight'}", f"cache_dir={home / 'cache'}"
    api.train(*TINY, *LEARNS, *data, "model.styles=source", f"output_dir={tmp_path / 'study'}")
    (network,) = api.load_predictor(tmp_path / "study").ensemble.members
    assert network.styles == ["common", "tight", "wide"] and network.style == "wide"


@pytest.mark.parametrize("head", ["model.presence=true", "model.outlines=2"])
def test_a_network_learns_which_spots_the_annotators_call_a_lesion(home, tmp_path, head):
    root = shutil.copytree(home / "data", tmp_path / "data", ignore=shutil.ignore_patterns("*.csv"))
    for path in sorted(root.glob("inputs/*"))[::2]:  # bluish spots are none
        Image.fromarray(np.asarray(Image.open(path)) // np.uint8([3, 2, 1])).save(path)
        for mask in root.glob(f"targets/{path.stem}_*"):
            Image.new("1", (64, 64)).save(mask)
    given = f"data.root={root}", f"cache_dir={home / 'cache'}", f"output_dir={tmp_path / 'study'}"
    counts = RunFolder(api.train(*TINY, *LEARNS, *given, head).runs["folder"][0]).read_table("counts")
    assert (counts["tp"] + counts["fp"] > 0).equals(counts["tp"] + counts["fn"] > 0)
    assert (counts["tp"] == 0).any() and counts["matched_jaccard"].mean() > 0.8


def test_the_band_holds_the_calibration_masks_as_promised(run, home, predict):
    table = predict("coverage=0.8", f"images={home / 'data'}", "measurements=true", "overlays=true").table
    calibration, held = run.read_table("calibration"), []
    validation = run.read_table("split").query("split == 'validation'")["image_id"]
    assert set(calibration["image_id"]) == set(validation) and len(validation) == 20
    for name, number in calibration[["image_id", "mask"]].to_numpy():
        inner, mask, outer = (read(f"out/{end}/{name}_segmentation.png") for end in ("inner", ".", "outer"))
        truth = read(home / f"data/targets/{name}_segmentation_{number}.png")
        assert (inner <= mask).all() and (mask <= outer).all()
        held.append((inner & ~truth).sum() + (truth & ~outer).sum() <= 0.02 * truth.sum())
    promised = (calibration["margin"] <= band_margin(calibration, 0.8)).sum()
    assert promised >= 34 and abs(sum(held) - promised) <= 1  # of 40; one may lie on the very margin
    row = read_csv("out/measurements.csv").set_index("image_id").loc[name].astype(float)
    largest = [api.largest_component(each).sum() for each in (inner, mask, outer)]
    assert row[["area_px_low", "area_px", "area_px_high"]].tolist() == largest
    assert (table["longest_diameter_px_low"] < table["longest_diameter_px_high"]).all()
    band = api.load_predictor(shutil.copy(run.best_checkpoint, "."), coverage=0.8).band(
        home / f"data/inputs/{name}.jpg"
    )
    assert np.array_equal(band, [inner, outer])
    overlay = np.asarray(Image.open(f"out/overlays/{name}_overlay.jpg").resize((64, 64)), float)
    photo = np.asarray(Image.open(home / f"data/inputs/{name}.jpg"), float)
    assert abs(overlay - photo)[outer & ~mask].mean() > 5 * abs(overlay - photo)[~outer].mean()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("coverage=0.99", "needs 99 validation lesions or patients.* has 20. Ask for coverage=0.95"),
        ("coverage=90", "less than 1"),
        ("coverage=0.9 flips=true fill_holes=true", "would not hold with flips or fill_holes"),
        ("coverage=0.9 largest_component=true", "would not hold with largest_component"),
        ("coverage=0.9 style=Tim", "would not hold with style"),
        ("coverage=0.9 checkpoint=[best.ckpt,{run}]", "would not hold with several checkpoints"),
        ("style=Tom", "only these styles.*: common, Tim, Wanda"),
        ("style=Tim style_from=mine", "not both"),
        ("style_from=nowhere", "style_from: .*nowhere"),
    ],
)
def test_predict_refuses_what_it_cannot_keep(run, predict, given, message, tmp_path):
    shutil.copy(run.best_checkpoint, "best.ckpt")
    with pytest.raises(UserError, match=message):
        predict(*given.format(run=run.path).split())
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("model.styles=hospital", "known for no training mask. Choose from: annotator, source"),
        ("model.styles=source", "needs 2 to 32 styles"),
        ("model.outlines=9", "less than or equal to 8"),
        ("model.outlines=2 data.annotator=Tim", "no training image has several masks"),
        ("model.outlines=2 +loss._target_=torch.nn.BCEWithLogitsLoss", "needs the built-in loss"),
    ],
)
def test_train_refuses_heads_that_could_learn_nothing(keys, given, message, tmp_path):
    with pytest.raises(UserError, match=message):
        api.train(*keys, *given.split(), f"output_dir={tmp_path}")


def test_a_finished_run_is_calibrated_on_request_and_never_on_what_it_learnt(keys, home, tmp_path):
    given = *keys, f"output_dir={tmp_path / 'first'}", "training_set=random", "selection.keep_fraction=0.5"
    api.train(*given, "calibrate=false")
    api.train(*given)
    (first,) = run_folders(tmp_path / "first")
    with pytest.raises(UserError, match="with calibrate=true"):
        api.load_predictor(first.path, coverage=0.9)
    weights, identity = read_checkpoint(first.best_checkpoint), checkpoint_identity(first.best_checkpoint)
    api.train(*given, "calibrate=true")
    assert first.read_table("calibration")["image_id"].nunique() == 20
    torch.testing.assert_close(read_checkpoint(first.best_checkpoint)["state_dict"], weights["state_dict"])

    whole = first.table_path("calibration").read_bytes()
    first.table_path("calibration").write_bytes(whole[:-60])
    with pytest.raises(UserError, match=r"damaged or incomplete.*calibrate=true"):
        first.calibration()
    api.train(*given, "calibrate=true")
    assert first.table_path("calibration").read_bytes() == whole
    assert checkpoint_identity(first.best_checkpoint) == identity  # which names the runs that start from it

    api.train(*keys, f"output_dir={tmp_path / 'second'}", f"init={first.path}", "data.split_seed=1")
    (second,) = run_folders(tmp_path / "second")
    learnt = set(first.read_table("split").query("selected")["image_id"])
    validation = set(second.read_table("split").query("split == 'validation'")["image_id"])
    assert set(second.read_table("calibration")["image_id"]) == validation - learnt != validation


def test_probes_take_both_heads_which_are_factors_like_any_other(keys, tmp_path):
    probe = "recipe=probe", "model.encoder=test_vit", "data.size=64", "augmentation=standard"
    swept = "model.outlines=1,5", "model.styles=none,annotator", "seed=0,1"
    api.train(*keys, *probe, *swept, f"output_dir={tmp_path}")
    report = api.analyze(f"study={tmp_path}", "outcome=matched_jaccard")
    assert set(report.contrasts["factor"]) == {"model.outlines", "model.styles"}
    assert set(report.results["model.outlines"]) == {"1", "5"} and "digest" not in " ".join(report.limits)


def test_a_later_model_leaves_none_of_an_earlier_ones_outlines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photograph(tmp_path / "photos/a_1.jpg", ellipse(), orientation=6)
    for count in 3, 2, 0:
        checkpoint = known_checkpoint(tmp_path / f"{count}.ckpt", monkeypatch, outlines=count)
        api.predict(f"checkpoint={checkpoint}", "images=photos", "output_dir=photos/out")
        names = sorted(path.name for path in tmp_path.glob("photos/out/outlines/*"))
        assert names == [f"a_1_{number}.png" for number in range(count)]
        assert count == 0 or jaccard(read("photos/out/outlines/a_1_0.png"), ellipse()) > 0.95
