import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from isic_challenge_scoring import SegmentationScore
from medpy.metric import binary
from PIL import Image, ImageOps

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.evaluate import evaluate
from lesion_agreement.scoring.settings import EvaluateSettings
from tests.scoring.mask_files import IDS, box, grey, photo, save, save_all


@pytest.fixture
def truth(tmp_path):
    return tmp_path / "truth"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def boxes(truth):
    save_all(truth, grey(box()), "{}_segmentation.png")


@pytest.fixture
def score(tmp_path, truth, out):
    def run(data=None, **keys):
        given = {
            "predictions": out,
            "output_dir": tmp_path / "scores",
            "report": False,
            "data": {"root": truth, **(data or {})},
        }
        return evaluate(EvaluateSettings(**given | keys))

    return run


def assert_official(summary, truth, predictions):
    official = SegmentationScore.from_dir(truth, predictions).macro_average
    expected = official.rename({"threshold_jaccard": "thresholded_jaccard"}).to_dict()
    assert len(expected) == 6
    assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_scores_equal_the_official_scorers(score, truth, out):
    empty, full = box(width=0), box(0, 0, 64, 48)
    pairs = [(box(), box(left=16 + shift)) for shift in (0, 2, 9, 24)]
    pairs += [(box(), box(height=13)), (box(), box(height=12))]  # Jaccard 0.65, and below
    pairs += [(empty, empty), (empty, box()), (box(), empty), (full, box()), (box(), full), (full, full)]
    every_level = np.tile(np.arange(97, 161, dtype=np.uint8), (48, 1))
    for number, (true, predicted) in enumerate([*pairs, (box(), every_level)]):
        save(truth / f"ISIC_{number:07}_segmentation.png", grey(true))
        save(out / f"ISIC_{number:07}.png", predicted)
    (truth / "LICENSE.txt").write_text("CC0")
    summary = score()
    assert_official(summary, truth, out)
    assert (summary["n_images"], summary["n_empty"], summary["n_probability_maps"]) == (13, 2, 1)


@pytest.mark.realdata
def test_real_annotators_score_as_with_the_oracles(score, truth, out, shared_data):
    seconds = sorted((shared_data / "isic_multi").rglob("*_segmentation_1.png"))[:25]
    expected = []
    for second in seconds:
        pair = [
            np.asarray(Image.open(path).convert("L")) > 128
            for path in (second, second.with_name(second.name.replace("_1.png", "_0.png")))
        ]
        for folder, mask in zip((out, truth), pair, strict=True):
            save(folder / second.name.replace("_1.png", ".png"), grey(mask))
        expected.append((binary.hd95(*pair), binary.assd(*pair)))
    summary = score()
    assert_official(summary, truth, out)
    assert [summary["hd95"], summary["assd"]] == pytest.approx(np.mean(expected, axis=0))


@pytest.mark.parametrize(
    "name",
    [
        *("{}.png", "{}_segmentation.png", "{}_Pred.PNG", "pred_{}.png", "{}_pred_mask.tif", "{}.jpg.png"),
        *("{}_probability.png", "unpacked/masks/{}.bmp", "{}mask.png", "{}_unet.png", "unet v2 {}.png"),
    ],
)
def test_usual_names(boxes, score, out, name):
    for shift, image_id in enumerate(IDS):
        save(out / name.format(image_id), grey(box(width=24 - 6 * shift)))
    save(out / name.format("img100"), grey(box()))
    assert score()["jaccard"] == 0.75


@pytest.mark.parametrize(
    ("copy", "own"),
    [
        ("{}_mask.png", "{}_unet.png"),
        ("{}.png", "unet_{}.png"),
        ("{}_label.png", "{}_pred.png"),
        ("{}_label.png", "old/{}.png"),
        ("{}_mask.png", "{}_probability.npy"),
        ("first/{}.png", "second/{}.png"),
        ("{}_mask.png", "unet/{}.png"),
    ],
)
def test_the_truth_among_the_predictions_is_a_stop_whose_pattern_works(boxes, score, out, copy, own):
    save_all(out, box(), copy)
    save_all(out, box(width=12), own)
    with pytest.raises(UserError, match="give the pattern") as stop:
        score()
    patterns = re.findall("'(.+)'", str(stop.value))
    assert sorted(score(predictions=pattern)["jaccard"] for pattern in patterns) == [0.5, 1]


@pytest.mark.parametrize(
    "other",
    [
        "{}_gt.png",
        "{}_GroundTruth.png",
        "true_{}.png",
        "labels/{}.png",
        "{}_overlay.png",
        "{}.jpg",
        "old/run/{}.png",
    ],
)
def test_what_else_lies_among_the_predictions_is_passed_over(boxes, score, out, other):
    save_all(out, grey(box()), other)
    save_all(out, box(width=12), "unet/{}.png" if "/" in other else "{}_unet.png")
    assert score()["jaccard"] == 0.5


def test_the_prediction_for_another_image_never_stands_in(boxes, score, out):
    save_all(out, box(), ids=["img10", "a.b_2", "img1_b"])
    with pytest.raises(UserError, match="img1: has no prediction"):
        score()


def palette(mask):
    image = Image.fromarray(mask.astype(np.uint8)).convert("P")
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


def soft(mask):
    return np.where(mask, 0.6, 0.0) + np.linspace(0, 0.39, 64)


FORMS = {
    "1-bit.png": lambda mask: mask,
    "0 and 1.png": lambda mask: mask.astype(np.uint8),
    "16-bit.png": lambda mask: mask.astype(np.uint16),
    "palette.png": palette,
    "red.png": lambda mask: np.dstack([grey(mask), *[grey(mask) * 0] * 2]),
    "alpha.png": lambda mask: np.dstack([*[grey(mask) * 0] * 3, grey(mask)]),
    "lossy.jpg": grey,
    "map.png": lambda mask: (soft(mask) * 255).astype(np.uint8),
    "rgb map.png": lambda mask: np.dstack([(soft(mask) * 255).astype(np.uint8)] * 3),
    "deep map.png": lambda mask: (soft(mask) * 65535).astype(np.uint16),
    "float map.tif": lambda mask: soft(mask).astype(np.float32),
    "map.npy": lambda mask: soft(mask)[None],
    "labels.npy": lambda mask: mask.astype(np.int64),
    "bool.npy": lambda mask: mask,
    "half size.png": lambda mask: mask[::2, ::2],
    "double size.png": lambda mask: mask.repeat(2, 0).repeat(2, 1),
    "double map.npy": lambda mask: soft(mask).repeat(2, 0).repeat(2, 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_scores_alike(boxes, score, out, form):
    save_all(out, FORMS[form](box(width=12)), "{}" + form[-4:])
    assert score()["jaccard"] == 0.5


def test_a_map_that_found_nothing_is_not_a_mask_of_0_and_1(boxes, score, out):
    save_all(out, FORMS["map.png"](box()))
    save(out / "img1.png", box().astype(np.uint8))
    summary = score()
    assert (summary["jaccard"], summary["n_empty"]) == (pytest.approx(2 / 3), 1)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (box().astype(np.uint8) + box(width=5), "{}.png", "If the levels are classes"),
        (soft(box()) * 8 - 4, "{}.npy", "save probabilities"),
        (np.full((48, 64), np.nan), "{}.npy", "NaN"),
        (np.zeros((2, 48, 64)), "{}.npy", r"shape \(2, 48, 64\)"),
        (np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8), "{}.png", "photograph"),
        (box(), "{}_gt.png", "No file in .* is named after"),
        (box(), "{}_overlay.png", "No file in .* is named after"),
    ],
)
def test_what_is_no_prediction_is_refused(boxes, score, out, content, name, cause):
    save_all(out, content, name)
    with pytest.raises(UserError, match=cause):
        score()


def test_a_square_is_stretched_back_only_on_request(boxes, score, out):
    save_all(out, Image.fromarray(box()).resize((192, 192)))
    with pytest.raises(UserError, match=r"192x192.*64x48.*squashed=true"):
        score()
    summary = score(squashed=True)
    assert (summary["jaccard"], summary["n_resized"]) == (1, 3)


def test_every_bad_prediction_is_named_and_nothing_is_scored(score, truth, out, tmp_path):
    ids = [f"case{number}" for number in range(12)]
    save_all(truth, grey(box()), "{}_mask.png", ids)
    save_all(out, grey(box()), ids=ids[:3])
    save_all(out / "earlier", grey(box()), ids=ids)
    (out / "case1.png").write_bytes((out / "case1.png").read_bytes()[:-30])
    save(out / "case2_pred.png", box())
    with pytest.raises(UserError) as error:
        score({"skip_bad_files": True})
    expected = ["case1.png: is truncated", "case2: has several", *(f"{id}: has no pred" for id in ids[3:])]
    assert [part for part in expected if part not in str(error.value)] == []
    assert not (tmp_path / "scores").exists()


def test_a_bad_truth_stops_unless_it_is_skipped(boxes, score, truth, out):
    save_all(out, box(), ids=IDS[1:])
    (truth / "img1_segmentation.png").write_text("no picture")
    with pytest.raises(UserError, match=r"img1_segmentation\.png: is unreadable"):
        score()
    summary = score({"skip_bad_files": True})
    assert (summary["n_images"], len(summary["skipped"])) == (2, 1)


def test_an_empty_prediction_gets_the_worst_distance(boxes, score, out):
    save_all(out, box(width=0))
    summary = score()
    assert [summary[name] for name in ("jaccard", "sensitivity", "hd95", "assd")] == [0, 0, 80, 80]


def test_black_truth_needs_the_users_word(score, truth, out):
    save_all(truth, ~box())
    save_all(out, box())
    with pytest.raises(UserError, match=r"data\.lesion_color=black"):
        score()
    assert score({"lesion_color": "black"})["jaccard"] == 1


def test_predictions_are_inverted_all_or_none(boxes, score, out):
    save_all(out, box())
    save(out / "img1.png", ~box())
    assert score()["jaccard"] == pytest.approx(2 / 3)
    save(out / "img10.png", ~box())
    with pytest.raises(UserError, match="predictions_color=black"):
        score()
    assert score(predictions_color="black")["jaccard"] == pytest.approx(2 / 3)
    assert score(predictions_color="white")["jaccard"] == pytest.approx(1 / 3)


def test_exif_orientation(score, truth, out):
    save_all(truth / "images", photo(), "{}.jpg", orientation=6)
    save_all(truth / "masks", np.rot90(box(), -1))
    save_all(out, box())
    assert score()["jaccard"] == 1  # the shapes tell

    save_all(truth / "images", photo(), "{}.jpg", orientation=3)
    save_all(truth / "masks", box())
    save_all(out, ImageOps.flip(ImageOps.mirror(Image.fromarray(box()))))
    with pytest.raises(UserError, match=r"data\.mask_orientation=displayed"):
        score()
    with pytest.raises(UserError, match="set prediction_orientation=displayed"):
        score({"mask_orientation": "stored"})
    assert score({"mask_orientation": "stored"}, prediction_orientation="displayed")["jaccard"] == 1


@pytest.mark.parametrize("with_images", [True, False])
def test_several_annotators_give_the_mean_and_the_best(score, truth, out, with_images):
    save_all(truth / "masks_alice", box())
    save_all(truth / "masks_bob", box(width=12))
    if with_images:
        save_all(truth / "images", photo(), "{}.jpg")
    save_all(out, box())
    summary = score()
    names = "jaccard", "thresholded_jaccard", "best_jaccard", "best_hd95", "n_masks"
    assert [summary[name] for name in names] == [0.75, 0.5, 1, 0, 6]
    assert score({"annotator": "bob"})["jaccard"] == 0.5
    assert score(predictions=truth / "masks_alice")["best_jaccard"] == 0.5  # never its own truth


def test_an_export_is_a_truth(score, truth, out):
    save(truth / "a.jpg", photo())
    shape = {"label": "lesion", "shape_type": "polygon", "points": [[16, 8], [40, 8], [40, 28], [16, 28]]}
    export = {"shapes": [shape], "imagePath": "a.jpg", "imageWidth": 64, "imageHeight": 48}
    (truth / "a.json").write_text(json.dumps(export))
    save(out / "a.png", box())
    assert score()["jaccard"] > 0.9


@pytest.mark.parametrize("with_images", [True, False])
def test_an_official_split_is_scored_on_its_test_part(score, truth, out, tmp_path, with_images):
    ids = [f"ISIC_{number:07}" for number in range(5)]
    for part, own in ("Training", ids[:3]), ("Test", ids[3:]):
        folder = f"ISIC2018_Task1_{part}_GroundTruth"
        save_all(truth / folder / folder, box(), "{}_segmentation.png", own)
        if with_images:
            save_all(truth / f"ISIC2018_Task1-2_{part}_Input", photo(), "{}.jpg", own)
    save_all(out, box(), "unet_{}_epoch9.png", ids[2:])
    summary = score()
    assert (summary["split"], summary["n_images"]) == ("test", 2)
    with pytest.raises(UserError, match="ISIC_0000001: has no prediction"):
        score(split="all")
    with pytest.raises(UserError, match="only: test, train, all"):
        score(split="validation")
    (tmp_path / "ids.txt").write_text("\n".join(ids[2:]))
    assert score(ids=tmp_path / "ids.txt")["n_images"] == 3


def test_a_table_of_lesions_groups_the_images(boxes, score, truth, out):
    (truth / "metadata.csv").write_text("image_id,lesion_id\nimg1,L1\nimg10,L1\n")
    save_all(out, box())
    assert score()["n_groups"] == 2


def test_the_command_compares_two_folders_without_torch(truth, out, tmp_path):
    ids, old = [f"{number:03}" for number in range(10)], tmp_path / "old, é"
    for number, image_id in enumerate(ids):
        save(truth / f"{image_id}_mask.png", box())
        save(out / f"{image_id}.png", box(height=20 - number))
        save(old / f"{image_id}.png", box(height=19 - number))
    command = [sys.executable, "-X", "importtime", "-m", "lesion_agreement.evaluate", "task=segmentation"]
    keys = [f"predictions={out}", f"baseline={old}", f"data.root={truth}"]
    shown = subprocess.run([*command, *keys], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " torch" not in shown.stderr
    assert "0.0500 [0.0500, 0.0500]" in shown.stdout

    (folder,) = (tmp_path / "outputs" / "truth" / "evaluation").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    scores = pd.read_csv(folder / "scores.csv", dtype={"image_id": str})
    assert scores["image_id"].tolist() == ids
    assert summary["format_version"] == scores["format_version"][0] == 1
    assert scores["baseline_jaccard"].mean() == pytest.approx(summary["baseline"]["jaccard"])
    assert np.ptp(summary["intervals"]["jaccard"]) > 0.1  # only pairing shows so small a gain
    assert summary["difference"]["p_values"]["jaccard"] < 0.01
    assert summary["difference"]["n_better"] == 10


def test_wrong_folders_are_named(boxes, score, out, truth):
    with pytest.raises(UserError, match="model is not a folder"):
        score()
    shutil.rmtree(truth)
    save_all(out, photo(), "{}.jpg")
    with pytest.raises(UserError, match="truth does not exist"):
        score()
    with pytest.raises(UserError, match="No lesion masks"):
        score({"root": out})


def test_another_task_is_refused(monkeypatch):
    monkeypatch.setattr("sys.argv", ["evaluate", "task=synthesis", "predictions=a", "data.root=b"])
    with pytest.raises(SystemExit, match=r"(?s)task=synthesis.*segmentation"):
        run_command("evaluate")
