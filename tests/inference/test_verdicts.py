import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from skimage.measure import label, regionprops
from sklearn.decomposition import PCA

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.inference.verdicts import write_verdicts
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.shape import find_lesions
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.training.calibration import least_confidence
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.familiarity import fit_familiarity, noting
from tests.annotated_lesions import write_annotated
from tests.budgets import tiny_budget
from tests.known_networks import ellipse, known_checkpoint, painted, photograph
from tests.lesions import write_lesions

CHEQUERS = np.uint8([[0, 0, 255], [255, 255, 0]])[(np.indices((64, 64)) // 8).sum(0) % 2]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`alone.ckpt` is a trained network without its run, and `test` has images that it has not seen."""
    home = tmp_path_factory.mktemp("verdicts")
    write_lesions(home / "data", 150, n_masks=1, seed=2, prefix="patient")
    write_lesions(home / "test", 40, n_masks=1, seed=3, prefix="new")
    # One hue of skin. After blotches of every colour, rounding would decide whether anything is strange.
    for path in home.glob("*/inputs/*"):
        ImageOps.colorize(Image.open(path).convert("L"), "black", "#ffc0a0").save(path, quality=95)
    keys = *tiny_budget("segmentation"), "recipe=demo", "jobs=1", "test_conditionings=[none]"
    learns = "trainer.max_epochs=1", "trainer.steps_per_epoch=100", "optimizer.lr=0.02", "augmentation=none"
    folders = f"data.root={home / 'data'}", f"cache_dir={home / 'cache'}", f"output_dir={home / 'study'}"
    run = RunFolder(api.train(*keys, *learns, *folders).runs["folder"][0])
    shutil.copy(run.best_checkpoint, home / "alone.ckpt")
    return home


@pytest.fixture
def dark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return known_checkpoint(tmp_path / "dark.ckpt", monkeypatch)


def test_a_checkpoint_alone_tells_strange_pictures_from_familiar_ones(home, tmp_path, caplog):
    photos = shutil.copytree(home / "test/inputs", tmp_path / "photos")
    Image.fromarray(CHEQUERS).save(photos / "chequers.png")
    Image.open(photos / "new000.jpg").convert("L").save(photos / "grey.png")
    found = api.predict(f"checkpoint={home / 'alone.ckpt'}", f"images={photos}", f"output_dir={tmp_path}/out")
    table = read_csv(found.folder / "verdicts.csv").set_index("image_id")
    assert table["verdict"][found.verdicts["image_id"]].tolist() == found.verdicts["verdict"].tolist()
    assert set(table["verdict"][["grey", "chequers"]]) == {"unfamiliar"}
    counts = table["verdict"].value_counts()
    assert counts["ok"] >= 28 and counts["unfamiliar"] <= 4
    assert f"Verdicts: {counts['ok']} ok" in caplog.text
    assert table["reason"].isna().equals(table["verdict"] == "ok")
    ranks = table["verdict"].map(["unfamiliar", "check", "ok"].index)
    assert ranks.is_monotonic_increasing and table["trust"].is_monotonic_increasing


def test_predict_reads_a_checkpoint_once(home, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "load", load := Mock(wraps=torch.load))
    api.predict(f"checkpoint={home / 'alone.ckpt'}", f"images={home / 'test'}", f"output_dir={tmp_path}")
    assert load.call_count == 1


def test_a_checkpoint_holds_summaries_and_no_name(home):
    stored = read_checkpoint(home / "alone.ckpt")["calibration"]
    assert b"patient0" not in (home / "alone.ckpt").read_bytes()
    assert set(stored["table"]) == {"image_id", "case", "mask", "margin"}
    n_training = RunFolder(next(home.glob("study/runs/*"))).read_record().n_train
    assert 0 < len(stored["familiarity"]["axes"]) <= n_training / 4


def test_neither_the_batch_nor_other_threads_change_a_result(home):
    predictor = api.load_predictor(home / "alone.ckpt")
    images = [*sorted(home.glob("test/inputs/*"))[:4], CHEQUERS]
    assert predictor.batch_size > 1
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(predictor.assess, images))
    for together in predictor.assess(images), predictor.assess(images[::-1])[::-1]:
        for one, other in zip(alone, together, strict=True):
            assert np.array_equal(one.logits, other.logits) and one.row() == other.row()


def test_flips_and_ensembles_keep_each_images_own_score(home):
    images = [home / "test/inputs/new000.jpg", CHEQUERS]
    for checkpoints in [home / "alone.ckpt"], [home / "alone.ckpt", home / "study"]:
        familiar, strange = api.load_predictor(checkpoints, flips=True).assess(images)
        assert familiar.unfamiliarity < 1 < strange.unfamiliarity


@pytest.mark.slow
def test_the_onnx_file_gives_the_scores_and_describes_itself(home, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    api.predict(f"checkpoint={home / 'alone.ckpt'}", f"onnx={tmp_path / 'model.onnx'}")
    session, predictor = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
        api.load_predictor(home / "study"),
    )
    names = "unfamiliarity", "unfamiliarity_threshold", "confidence", "confidence_threshold"
    for image in np.asarray(Image.open(home / "test/inputs/new000.jpg")), CHEQUERS:
        ours = predictor.assess(image)
        expected = ours.unfamiliarity, 1, ours.confidence, predictor.least_confidence
        np.testing.assert_allclose(session.run(names, {"image": image}), expected, rtol=0.05, atol=0.01)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["training_size"]) == predictor.sizes
    assert {"input", "classes", "version", "unfamiliarity_threshold"} <= set(metadata)


def test_the_distance_is_the_residual_of_scikit_learns_pca():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 1))
    images, unseen = 255 * torch.rand(70, 4, 4, 3), torch.arange(70) >= 40
    familiarity = fit_familiarity(network, [[part] for part in images.split(16)], unseen)
    rows = torch.nn.functional.normalize(images.flatten(1)).numpy()
    oracle = PCA(10, svd_solver="full").fit(rows[:40])
    residuals = np.linalg.norm(rows - oracle.inverse_transform(oracle.transform(rows)), axis=1)
    with noting() as noted:
        network(images)
    expected = residuals / (1.2 * np.quantile(residuals[40:], 0.98))
    np.testing.assert_allclose(familiarity.score(network, noted, images), expected, rtol=1e-3)


def test_few_good_predictions_are_doubted_where_few_are_poor():
    confidences = np.linspace(0, 1, 1001)
    assert least_confidence(confidences, np.ones(1001)) == pytest.approx(0.004, abs=1e-3)
    assert least_confidence(confidences, confidences >= 0.5) == pytest.approx(0.5 + 0.17 / 2)
    assert least_confidence(confidences, np.zeros(1001)) == np.inf


def test_every_form_of_an_image_gives_the_same_mask(dark):
    path = photograph(Path("large.jpg"), ellipse(1100, 1300))  # which a decoder could read at a quarter
    predictor, pixels = api.load_predictor(dark), np.asarray(Image.open(path))
    api.predict(f"checkpoint={dark}", "images=large.jpg", "output_dir=out")
    written = np.asarray(Image.open("out/large_segmentation.png")) > 0
    with path.open("rb") as file:
        forms = [path, "large.jpg", path.read_bytes(), io.BytesIO(path.read_bytes()), file, file, pixels]
        forms += [Image.open(path), Image.open(path).convert("RGBA"), np.dstack([pixels, pixels[..., 0]])]
        assert all(np.array_equal(predictor(form), written) for form in forms)
        assert np.array_equal(predictor(forms[:3]), [written] * 3)
    assert np.array_equal(predictor(np.stack([pixels] * 3)), [written] * 3) and predictor([]) == []


def test_what_is_no_image_is_named(dark):
    whole = photograph(Path("a.jpg"), ellipse()).read_bytes()
    with Image.open("a.jpg") as unread, Path("a.jpg").open("rb") as closed:
        pass
    for given, message in [
        (unread, "file is closed"),
        (closed, "file is closed"),
        ([whole, b"text", whole], "At index 1 of the 3 images: The given file: is unreadable"),
        (b"text", "The given file: is unreadable"),
        (whole[:2000], "truncated"),
        (Image.open(io.BytesIO(whole[:2000])), "truncated"),
        (io.StringIO("text"), "binary mode.*not StringIO"),
        (None, "not NoneType"),
        (np.zeros((3, 8, 8), np.uint8), r"not uint8 \[3, 8, 8\]"),
        (np.zeros((0, 8, 3), np.uint8), "empty"),
    ]:
        with pytest.raises(UserError, match=message):
            api.load_predictor(dark)(given)


def test_each_lesion_is_measured_without_specks_and_in_millimetres(dark, caplog):
    large, small = ellipse(200, 200, 0.3, 0.3, 0.2), ellipse(200, 200, 0.75, 0.75, 0.1)
    speck = ellipse(200, 200, 0.9, 0.1, 0.025)
    for name, mask in {"two": large | small | speck, "one": large | speck, "none": large & small}.items():
        photograph(Path(f"photos/{name}.png"), mask)
    found = api.predict(f"checkpoint={dark}", "images=photos", "output_dir=out", "mm_per_pixel=0.1")
    lesions = read_csv(Path("out/lesions.csv"))
    assert lesions[["image_id", "lesion"]].to_numpy().tolist() == [["one", 1], ["two", 1], ["two", 2]]
    assert lesions["longest_diameter_mm"].tolist() == pytest.approx([8, 8, 4], rel=0.05)
    assert lesions["area_mm2"].tolist() == pytest.approx(np.pi * np.array([16, 16, 4]), rel=0.05)
    assert found.table["longest_diameter_mm"].tolist() == pytest.approx([0, 8, 8], rel=0.05)
    none, one, two = found.verdicts["reason"]
    assert "No lesion" in none and "several lesions" in two and one.startswith("The checkpoint has no thresh")
    assert set(found.verdicts["verdict"]) == {"check"} and "calibrate=true" in caplog.text


def test_lesions_are_scikit_images_regions():
    ring = ellipse(x=0.7, y=0.6, radius=0.3) & ~ellipse(x=0.7, y=0.6, radius=0.2)
    mask = ring | ellipse(x=0.1, y=0.05, radius=0.15) | ellipse(x=0.1, y=0.9, radius=0.02)
    regions = sorted(regionprops(label(mask)), key=lambda region: -region.area)
    for lesion, region in zip(find_lesions(mask), regions[:2], strict=True):
        box = lesion.top, lesion.left, lesion.top + lesion.height, lesion.left + lesion.width
        assert (lesion.area_px, box) == (region.area, region.bbox)
        assert lesion.longest_diameter_px == pytest.approx(region.feret_diameter_max, abs=1.5)
    assert find_lesions(painted(mask)[..., 0] > 255) == []


def test_the_predictions_that_stay_in_a_folder_keep_their_verdicts(tmp_path):
    def write(task, ids, replaced):
        write_verdicts([[name, "ok", "", 1, 1, 0] for name in ids], task, replaced, tmp_path, tmp_path)
        table = read_csv(tmp_path / "verdicts.csv", ["image_id"])
        return sorted(table["task"] + table["image_id"])

    write("s", ["007", "=b"], ["007", "=b"]), write("d", ["007", "c"], None)
    assert write("s", ["c"], ["=b", "c"]) == ["d007", "dc", "s007", "sc"]
    assert write("d", ["=b"], None) == ["d=b", "s007", "sc"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", ["task=diagnosis replicas.test=3", "task=attributes replicas=2", "task=attributes model=patches"]
)
def test_the_other_tasks_have_verdicts_from_their_checkpoint_alone(keys, tmp_path):
    task = keys.split()[0].removeprefix("task=")
    data = write_annotated(tmp_path / "data", 80, n_masks=1)
    folders = f"data.root={data}", f"cache_dir={tmp_path / 'cache'}", f"output_dir={tmp_path / 'study'}"
    run = RunFolder(api.train(*tiny_budget(task), *keys.split(), *folders, "jobs=1").runs["folder"][0])
    predictor = api.load_predictor(shutil.copy(run.best_checkpoint, tmp_path))
    images = [*sorted(data.glob("inputs/*.jpg"))[:8], CHEQUERS]
    predictor.batch_size = 1 if "patches" in keys else 4  # as on a GPU
    *familiar, strange = found = predictor.assess(images)
    assert strange.verdict == "unfamiliar" and sum(each.verdict == "unfamiliar" for each in familiar) <= 1
    for image, together in zip(images, found, strict=True):
        alone = predictor.assess(image)
        assert np.array_equal(alone.prediction, together.prediction) and alone.row() == together.row()
