"""`data.decisions` and `data.corrections` in the commands."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score, jaccard_score

from lesion_agreement import api
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import prepare_data
from lesion_agreement.errors import UserError
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study
from tests.lesions import disk, write_lesions
from tests.study.studies import grid, primary, said, write_run

FAULTY = [f"img{number:03}" for number in range(0, 24, 4)]  # their second mask is far too small
REDRAWN = FAULTY[::2]


def pixels(path):
    return np.asarray(Image.open(path)).ravel() > 0


@pytest.fixture(scope="module")
def review(lesions, tmp_path_factory):
    """Every faulty mask is sent back, and every second of them is answered. One more image is dropped."""
    folder = tmp_path_factory.mktemp("review")
    rows = [f"{name},{name}_segmentation_1.png,redo" for name in FAULTY]
    (folder / "checked.csv").write_text("\n".join(["image_id,mask,decision", *rows, "img001,,drop"]))
    (folder / "redrawn").mkdir()
    for name in REDRAWN:
        good = np.asarray(Image.open(lesions / "targets" / f"{name}_segmentation_0.png"))
        Image.fromarray(np.roll(good, 1, axis=0)).save(folder / "redrawn" / f"{name}_segmentation_1.png")
    return {"decisions": folder / "checked.csv", "corrections": folder / "redrawn"}


def keys(review):
    return [f"data.{key}={path}" for key, path in review.items()]


def prepared(root, cache, tests=None, folds=None, **data):
    settings = SplitDataSettings(root=root, size=32, mask_size=64, **data)
    return prepare_data(settings, tests or {}, cache, folds=folds)


@pytest.mark.parametrize("folds", [None, 3])
def test_only_training_and_validation_change(lesions, shared_cache, review, folds):
    before, after = (prepared(lesions, shared_cache, folds=folds, **data) for data in ({}, review))
    assert before.digest != after.digest and before.source_digest == after.source_digest
    for old, new in zip(before.folds or [before], after.folds or [after], strict=True):
        assert [test.dataset.digest for test in old.test_sets.values()] == [
            test.dataset.digest for test in new.test_sets.values()
        ]
        expected = old.images.set_index("image_id").drop("img001", errors="ignore")
        expected.loc[expected.index.intersection(FAULTY[1::2]), "n_masks"] = 1
        assert new.images.set_index("image_id")[["split", "n_masks"]].equals(expected[["split", "n_masks"]])
        assert new.images["kappa"].min() > 0.8 > old.images["kappa"].min()


def test_a_review_of_test_images_alone_changes_no_run(lesions, other_lesions, shared_cache, tmp_path):
    tests, data = {"other": other_lesions}, {"always_hold_out": True}
    before = prepared(lesions, shared_cache, tests, **data)
    held_out = before.test_sets["holdout"].dataset.images["image_id"][0]
    (table := tmp_path / "d.csv").write_text(f"image_id,mask,decision\n{held_out},,drop\nother000,,drop")
    after = prepared(lesions, shared_cache, tests, decisions=table, **data)
    assert (after.digest, after.review.levels) == (before.digest, {})
    assert [len(test.dataset.images) for test in after.test_sets.values()] == [5, 6]


def test_extra_images_are_reviewed_too_and_a_part_must_remain(lesions, other_lesions, shared_cache, tmp_path):
    (table := tmp_path / "d.csv").write_text("image_id,mask,decision\nother000,,drop")
    data = prepared(lesions, shared_cache, extra=other_lesions, decisions=table)
    assert data.images["image_id"].str.startswith("other").sum() == 5
    validation = data.part("validation").images["image_id"]
    table.write_text("image_id,mask,decision\n" + "".join(f"{name},,redo\n" for name in validation))
    with pytest.raises(UserError, match="leave no image for validation"):
        prepared(lesions, shared_cache, decisions=table)


def test_a_sweep_has_one_holdout_and_a_contrast_with_readable_levels(train, review, tmp_path):
    [plain] = train()
    assert not {"data.decisions", "data.conflicts"} & plain.read_record().data_settings.keys()
    runs = train("-m", "jobs=1", *(word.replace("=", "=null,") for word in keys(review)))
    assert len(runs) == 4 and plain in runs
    assert len({run.read_record().test_sets["holdout"].digest for run in runs}) == 1
    analysis = analyze(load_study(tmp_path / "study"))
    contrasts = analysis.contrasts.query("primary").set_index("factor")
    assert contrasts[["level", "reference"]].to_dict("index") == {
        "data.corrections": {"level": "redrawn", "reference": "none"},
        "data.decisions": {"level": "checked.csv", "reference": "none"},
    }
    scores = (
        analysis.results.table.query("test_conditioning == 'none'")
        .groupby("data.decisions")["jaccard"]
        .mean()
    )
    gain = 100 * (scores["checked.csv"] - scores["none"])
    assert contrasts.at["data.decisions", "difference"] == pytest.approx(gain)
    assert "changed together" not in said(analysis)


@pytest.mark.slow
def test_suspects_ranks_what_is_left_also_of_the_holdout(tiny, review, tmp_path, monkeypatch):
    from lesion_agreement.suspects import main

    monkeypatch.setattr("sys.argv", ["suspects", *tiny, *keys(review), "folds=2", "jobs=1"])
    main()
    table = read_csv(tmp_path / "study" / "suspects.csv")
    assert len(table) == 48 - 2 - 3 and table["kappa"].min() > 0.8
    assert table["image_id"][table["held_out"] == 1].isin(FAULTY).any()


def test_two_versions_of_one_table_are_told_apart(tmp_path):
    for run in grid(version=["", "v1", "v2"], seed=range(2)):
        levels = {"data.decisions": "d.csv", "data.decisions.source_digest": run["version"]}
        settings = {"seed": run["seed"], "data.digest": f"of {run['version']}"}
        write_run(tmp_path, settings, data_settings=levels if run["version"] else {})
    analysis = analyze(load_study(tmp_path))
    assert ("d.csv (data.decisions.source_digest=v2)", "none") in primary(analysis).index
    assert "changed together" not in said(analysis)


def test_the_audit_shows_agreement_before_and_after(lesions, shared_cache, review, tmp_path):
    common = f"cache_dir={shared_cache}", f"output_dir={tmp_path}", "data.size=32", "data.mask_size=64"
    audit = api.audit(f"data.root={lesions}", *keys(review), *common, "conditionings=none", "gallery=1")
    assert len(audit.worklist) == 24 - 1 - 3
    changes = read_csv(tmp_path / "changes.csv")
    assert changes["outcome"].value_counts().to_dict() == {"corrected": 3, "waiting": 3, "dropped": 2}

    def mean_kappa(other):
        first = (pixels(lesions / "targets" / f"{name}_segmentation_0.png") for name in REDRAWN)
        return np.mean(list(map(cohen_kappa_score, first, map(pixels, map(other, REDRAWN)))))

    before = mean_kappa(lambda name: lesions / "targets" / f"{name}_segmentation_1.png")
    after = mean_kappa(lambda name: review["corrections"] / f"{name}_segmentation_1.png")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"from {before:.3f} to {after:.3f}" in page and "Before and after the review" in page
    assert str(lesions.parents[1]) not in page + (tmp_path / "worklist.csv").read_text()


def test_evaluate_scores_against_the_reviewed_truth(shared_cache, tmp_path):
    root = write_lesions(tmp_path / "truth", 3)
    (table := tmp_path / "d.csv").write_text("image_id,mask,decision\nimg000,,redo\nimg001,,drop")
    for folder in ("fixed", "predicted"):
        (tmp_path / folder).mkdir()
    Image.fromarray(disk(30, 30, 12)).save(tmp_path / "fixed" / "img000.png")
    for number in range(3):
        Image.fromarray(disk(32, 32, 12)).save(tmp_path / "predicted" / f"img{number:03}.png")
    common = f"predictions={tmp_path / 'predicted'}", f"cache_dir={shared_cache}", f"data.decisions={table}"
    common += (f"data.corrections={tmp_path / 'fixed'}", f"output_dir={tmp_path / 'out'}")
    scores = api.evaluate(f"data.root={root}", *common)
    assert scores.table[["image_id", "n_masks"]].to_numpy().tolist() == [["img000", 1], ["img002", 2]]
    expected = jaccard_score(disk(30, 30, 12).ravel(), disk(32, 32, 12).ravel())
    assert scores.table["jaccard"][0] == pytest.approx(expected)
    counts = {"n_masks_corrected": 2, "n_masks_dropped": 2, "n_masks_waiting": 0, "n_images_left_out": 1}
    assert scores.summary["review"] == counts
    shutil.rmtree(root / "inputs")
    with pytest.raises(UserError, match="need the images"):
        api.evaluate(f"data.root={root}", *common)


def test_a_task_without_lesion_masks_refuses_the_keys(shared_cache, tmp_path, review):
    for number, path in enumerate(sorted(write_lesions(tmp_path / "all", 4).glob("inputs/*"))):
        (folder := tmp_path / "classes" / ("melanoma", "nevus")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, folder)
    with pytest.raises(UserError, match="this task does not read"):
        api.load_dataset(
            f"data.root={folder.parent}", f"cache_dir={shared_cache}", *keys(review), task="diagnosis"
        )


def test_roots_are_contrasted_where_they_hold_out_the_same_pixels(train, lesions, tmp_path):
    [plain] = train()
    split = plain.read_table("split").set_index("image_id")["split"]
    for name, part in ("cleaned", "train"), ("other", "holdout"):
        root = shutil.copytree(lesions, tmp_path / name)
        for path in root.glob("targets/*.png"):  # as a script would, which saves every mask again
            mask = np.asarray(Image.open(path))
            mask = np.roll(mask, 1, axis=0) if split[path.name[:6]] == part else mask
            Image.fromarray(mask.astype(np.uint8) * 255).save(path)
    train("-m", "jobs=1", f"data.root={tmp_path / 'cleaned'},{tmp_path / 'other'}")
    analysis = analyze(load_study(tmp_path / "study"))
    [contrast] = analysis.contrasts.query("primary").itertuples()
    assert (contrast.factor, {contrast.level, contrast.reference}) == ("data.root", {"cleaned", "lesions"})
    assert "data.decisions=FILE" in " ".join(analysis.design.notes)
