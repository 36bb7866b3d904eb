import logging
import shutil

import pytest

from lesion_agreement import api
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.segmentation.task import Segmentation
from tests.budgets import tiny_budget
from tests.lesions import write_lesions
from tests.training.plans import planned


@pytest.fixture
def keys(lesions, shared_cache):
    return *tiny_budget("segmentation"), f"data.root={lesions}", f"cache_dir={shared_cache}"


def test_few_masks_all_teach_and_each_calibrates_a_network_that_never_saw_it(keys, tmp_path, monkeypatch):
    judged, calibration = [], Segmentation.calibration

    def spy(task):
        table = calibration(task)
        judged.append((set(task.plan.images.query("selected")["image_id"]), set(table["image_id"])))
        return table

    monkeypatch.setattr(Segmentation, "calibration", spy)
    keys = *keys, "recipe=probe", "data.test_fraction=0", "trainer.max_epochs=2", f"output_dir={tmp_path}"
    for _ in range(2):
        api.train(*keys)
    [run] = run_folders(tmp_path)
    record, split, table = run.read_record(), run.read_table("split"), run.calibration()
    assert set(split["split"]) == {"train"} and split["selected"].all()
    assert (record.test_sets, record.val_score, record.best_epoch) == ({}, None, 1)
    every = set(split["image_id"])
    assert len(judged) == 3 and all(taught == every - left_out for taught, left_out in judged)
    assert set(table["image_id"]) == every and table["case"].nunique() == len(every)
    assert list(run.path.rglob("*.ckpt")) == [run.best_checkpoint]
    api.load_predictor(run.path, coverage=0.9)


def test_a_study_or_more_images_keep_their_parts(keys, other_lesions, tmp_path):
    def parts(*more):
        [plan] = planned(tmp_path, *keys, *more)
        return set(plan.images["split"]) | set(plan.data.test_sets)

    assert parts() == {"train", "validation", "holdout"}
    assert parts("data.test_fraction=0", f"+test_sets.a={other_lesions}") == {"train", "validation", "a"}
    write_lesions(many := tmp_path / "many", 51)
    assert parts("data.test_fraction=0", f"data.root={many}") == {"train", "validation"}


def test_a_schedule_that_needs_validation_is_refused(keys, tmp_path):
    with pytest.raises(UserError, match="none validates"):
        planned(tmp_path, *keys, "data.test_fraction=0", "trainer.patience=2")


def test_after_learning_from_drafts_nothing_calibrates_and_no_mask_is_called_poor(
    keys, other_lesions, tmp_path, caplog
):
    keys, photos = (*keys, "data.test_fraction=0"), other_lesions / "inputs"
    api.train(*keys, "calibrate=false", f"output_dir={tmp_path / 'first'}")
    api.predict(f"checkpoint={tmp_path / 'first'}", f"images={photos}", f"output_dir={tmp_path / 'drafts'}")
    for draft in (tmp_path / "drafts").glob("*.png"):  # so brief a training may draw nothing
        shutil.copy(other_lesions / "targets" / f"{draft.stem}_0.png", draft)
    with caplog.at_level(logging.INFO, "lesion_agreement"):
        api.train(*keys, f"data.extra=[{photos},{tmp_path / 'drafts'}]", f"output_dir={tmp_path / 'second'}")
    assert "no verdict is ok" in caplog.text and "To calibrate" not in caplog.text
    assert caplog.text.count("data.extra adds") == 1
    predictor = api.load_predictor(tmp_path / "second")
    [(reason, applies)] = predictor.if_unsure("The mask is probably poor.", 0.99).items()
    assert applies and "no good prediction of an unseen image" in reason
    for found in predictor.assess(sorted(photos.iterdir())):
        assert found.verdict != "ok" and "probably poor" not in found.reason
