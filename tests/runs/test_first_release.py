"""`released/0.1.0` is what the first release wrote for the synthetic `tests.lesions`, less the weights."""

import json
import shutil

import pandas as pd
import pytest

from lesion_agreement.runs.folder import run_folders
from tests.faults.commands import command, visible_files
from tests.runs.releases import RELEASED

STORED = RELEASED / "0.1.0"
SWEEP = (
    *("model=unet", "trainer.max_epochs=4", "optimizer.lr=0.02"),
    *("training_set=all,best", "seed=0,1", "test_conditionings=[none,opening]"),
)


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(STORED / "study", tmp_path / "study")


def assert_holds_the_stored_table(folder, name):
    stored, now = (pd.read_csv(each / name) for each in (STORED, folder))
    pd.testing.assert_frame_equal(now[stored.columns], stored)


def test_a_record_keeps_every_value(study):
    runs = run_folders(study)
    assert len(runs) == 4
    for run in runs:
        stored, record = json.loads((run.path / "run.json").read_text()), run.read_record().model_dump()
        assert stored.pop("format_version") == 1
        assert stored.pop("val_jaccard") == record["val_score"]
        for name, test in stored.pop("test_sets").items():
            assert test.items() <= record["test_sets"][name].items()
        assert stored.items() <= record.items()


def test_an_overlap_that_only_a_sentence_named_becomes_a_list(study):
    run = run_folders(study)[0]
    stored = json.loads((run.path / "run.json").read_text())
    name, test = next(iter(stored["test_sets"].items()))
    test["left_out"] = [
        "Skipped c.jpg: is missing",
        "Kept in test set t (data.overlap=keep), 2 images of lesions or patients that are in both the "
        "training data and test set t: a, b 1",
    ]
    (run.path / "run.json").write_text(json.dumps(stored | {"format_version": 2}))
    assert run.read_record().test_sets[name].overlapping == ["a", "b 1"]


def test_its_runs_give_the_results_that_they_gave_then(study, tmp_path):
    command("analyze", f"study={study}", f"output_dir={tmp_path / 'now'}")
    for name in "results.csv", "anova.csv":
        assert_holds_the_stored_table(tmp_path / "now", name)


def test_its_results_table_gives_the_same_anova(tmp_path):
    command("analyze", f"results={STORED / 'results.csv'}", f"output_dir={tmp_path}")
    assert_holds_the_stored_table(tmp_path, "anova.csv")


def test_its_runs_are_not_trained_or_scored_again(study, train, released_data, caplog):
    before = visible_files(study / "runs")
    train(*SWEEP, f"data.root={released_data / 'first/lesions'}", "selection.equal_steps=false")
    assert "4 runs, 4 done, 0 left" in caplog.text
    assert visible_files(study / "runs") == before
