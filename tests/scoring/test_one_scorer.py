"""`train`, `evaluate` and `import_runs` on the same masks, which are of several sizes and not square."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from isic_challenge_scoring import SegmentationScore
from medpy.metric import binary
from PIL import Image
from scipy.ndimage import binary_erosion, distance_transform_edt

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.runs.checkpoints import find_checkpoints
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.scoring.counting import ImagePrediction, count_test_set
from lesion_agreement.study.results import load_study
from tests.scoring.mask_files import save

SIZES = {"ISIC_0000000": (64, 64), "ISIC_0000001": (300, 100), "ISIC_0000002": (90, 231)}
IN_ALL = ["jaccard", "best_jaccard", "thresholded_jaccard", "dice", "hd95", "assd", "ged", "matched_jaccard"]


@pytest.fixture(scope="module")
def home(lesions, other_lesions, shared_cache, tmp_path_factory):
    """Holds the test set `truth`, a `study` of one run, its `masks`, and the `keys` that trained it."""
    home = tmp_path_factory.mktemp("scorer")
    for number, (name, size) in enumerate(SIZES.items()):
        image = Image.open(other_lesions / "inputs" / f"other{number:03}.jpg").resize(size)
        mask = Image.open(other_lesions / "targets" / f"other{number:03}_segmentation_0.png").resize(size)
        save(home / "truth/images" / f"{name}.jpg", image, orientation=(1, 6, 3)[number])
        save(home / "truth/masks" / f"{name}_segmentation.png", mask)
    keys = [f"data.root={lesions}", f"+test_sets.clinic={home / 'truth'}", f"cache_dir={shared_cache}"]
    keys += ["model.encoder=test_resnet", "model.width=8", "model.pretrained=false", "optimizer.lr=0.01"]
    keys += ["data.size=32", "data.mask_size=64", "data.batch_size=4", "trainer.max_epochs=3"]
    keys += ["trainer.accelerator=cpu", "trainer.precision=32-true", "test_conditionings=[none,convex_hull]"]
    (home / "keys").write_text(json.dumps(keys))
    api.train(*keys, f"output_dir={home / 'study'}")
    extras = "probabilities=true", "overlays=true", "coverage=0.6"
    images = f"images=[{home / 'truth/images'},{lesions / 'inputs'}]"
    api.predict(f"checkpoint={home / 'study'}", images, f"output_dir={home / 'masks'}", *extras)
    return home


@pytest.fixture
def run(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return run_folders(shutil.copytree(home / "study", tmp_path / "study"))[0]


@pytest.fixture
def add_method(home, shared_cache):
    keys = f"predictions={home / 'masks'}", f"data.root={home / 'truth'}", f"cache_dir={shared_cache}"
    return lambda: api.import_runs("study=study", "method=copy", *keys)


def results():
    return load_study(Path("study"))


def as_of_an_earlier_release(run):
    record = run.read_record()
    record.test_sets["clinic"].scores_version = 1
    run.write_record(record)
    run.write_table("counts", run.read_table("counts").assign(tp=10, hd95=1.0))


def test_the_three_commands_and_the_official_scorer_agree(home, run, add_method):
    add_method()
    table = results().table.set_index(["model", "test_conditioning"])
    submission = shutil.copytree(home / "masks", Path("submission"), ignore=shutil.ignore_patterns("img*"))
    official = SegmentationScore.from_dir(home / "truth/masks", submission).macro_average
    for root in "truth", "truth/masks":
        summary = api.evaluate(
            f"predictions={home / 'masks'}", f"data.root={home / root}", "report=false"
        ).summary
        for model in "linknet", "copy":
            assert table.loc[(model, "none"), IN_ALL].tolist() == pytest.approx([summary[n] for n in IN_ALL])
        assert 0 < summary["jaccard"] == pytest.approx(official["jaccard"], abs=1e-12)
    hulls = table.xs("convex_hull", level="test_conditioning")[[*IN_ALL, "surface_dice"]]
    pd.testing.assert_series_equal(hulls.loc["linknet"], hulls.loc["copy"], check_names=False)


def test_a_runs_distances_are_medpys_at_the_true_size(home, run):
    counts = run.read_table("counts").set_index(["test_conditioning", "image_id"])
    for name, size in SIZES.items():
        pair = [
            np.array(Image.open(home / each / f"{name}_segmentation.png")) > 0
            for each in ("masks", "truth/masks")
        ]
        one, other = (mask & ~binary_erosion(mask) for mask in pair)
        distances = np.append(distance_transform_edt(~one)[other], distance_transform_edt(~other)[one])
        expected = binary.hd95(*pair), binary.assd(*pair), (distances <= max(1, max(size) / 100)).mean()
        assert counts.loc[("none", name), ["hd95", "assd", "surface_dice"]].tolist() == pytest.approx(
            expected
        )
        assert counts.loc[("convex_hull", name), ["tp", "fp", "fn", "tn"]].sum() == np.prod(size)


def test_the_predictor_in_python_draws_the_mask_that_predict_wrote(home):
    mask = api.load_predictor(home / "study")(home / "truth/images/ISIC_0000001.jpg")
    assert np.array_equal(mask, np.array(Image.open(home / "masks/ISIC_0000001_segmentation.png")) > 0)


def test_a_true_mask_that_changes_before_it_is_scored_is_named(home, shared_cache, tmp_path):
    root = shutil.copytree(home / "truth", tmp_path / "truth")
    data = api.load_dataset(f"data.root={root}", f"cache_dir={shared_cache}")
    Image.new("1", (64, 64)).save(root / "masks/ISIC_0000000_segmentation.png")
    with pytest.raises(UserError, match=r"0_segmentation\.png: changed while in use"):
        count_test_set([ImagePrediction([], np.zeros(0))], "clinic", data.subset([True, False, False]), [])


def test_earlier_scores_open_alone_and_are_never_contrasted_with_new_ones(home, run, add_method):
    add_method()
    new, weights = results().table, run.best_checkpoint.stat().st_mtime_ns
    as_of_an_earlier_release(run)
    with pytest.raises(UserError, match=f"do not compare.*{run.name} on clinic"):
        results()
    with pytest.raises(UserError, match="Repeat their train command first"):
        add_method()

    as_of_an_earlier_release(run_folders(Path("study"))[0])
    old = results()
    assert set(old.table["hd95"]) == set(old.table["format_version"]) == {1}
    assert "earlier release" in old.notes[0]
    pd.concat([old.table, new.assign(seed=1)]).to_csv("pasted.csv", index=False)
    with pytest.raises(UserError, match="several format versions"):
        api.analyze("results=pasted.csv")

    api.train(*json.loads((home / "keys").read_text()), "output_dir=study")
    add_method()
    pd.testing.assert_frame_equal(results().table, new)
    assert set(new["format_version"]) == {2} and run.best_checkpoint.stat().st_mtime_ns == weights


def test_a_stop_while_scoring_again_leaves_no_new_rows_under_the_old_version(run):
    as_of_an_earlier_release(run)
    record = run.read_record()
    tables = {"counts": run.read_table("counts"), "pairs": pd.DataFrame({"test_set": ["clinic"]})}
    run.table_path("pairs").unlink()
    run.table_path("pairs").mkdir()  # so that the second table cannot be written
    with pytest.raises(OSError):
        run.store_scores(record, "clinic", record.test_sets["clinic"], tables)
    assert not run.read_record().test_sets


def test_an_imported_method_is_no_member_of_the_studys_ensemble(run, add_method):
    add_method()
    assert find_checkpoints([Path("study")]) == [run.best_checkpoint.resolve()]
    with pytest.raises(UserError, match="holds no network"):
        find_checkpoints(list(Path("study/runs").glob("copy-*")))


@pytest.mark.parametrize("name", ["inner", "outer", "probabilities", "outer/{id}_segmentation.png", "link"])
def test_the_record_of_seen_images_covers_every_folder_that_predict_wrote(home, lesions, name, tmp_path):
    (tmp_path / "link").symlink_to(home / "masks/outer")
    predictions = tmp_path / name if name == "link" else home / "masks" / name
    with pytest.raises(UserError, match="trained or validated on 24 of the 24"):
        api.evaluate(f"predictions={predictions}", f"data.root={lesions}", f"output_dir={tmp_path / 'out'}")
