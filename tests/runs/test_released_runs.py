"""Run folders and checkpoints of all four tasks, as the releases wrote them."""

import json
import shutil
from io import StringIO

import pandas as pd
import pytest

from lesion_agreement.runs.folder import run_folders
from lesion_agreement.study.results import load_study
from tests.faults.commands import TASKS, visible_files
from tests.runs.releases import RELEASED, train, use
from tests.runs.structure import rebuild_checkpoints

pytestmark = [pytest.mark.parametrize("task", TASKS), pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])]


@pytest.fixture
def data(released_data):
    return released_data / "lesions"


@pytest.fixture
def stored(release, task):
    return RELEASED / release / task


@pytest.fixture
def study(stored, tmp_path):
    rebuild_checkpoints(shutil.copytree(stored / "study", tmp_path / "study"))
    return tmp_path / "study"


def assert_as_then(table, stored, name, **tolerance):
    then = pd.read_csv(stored / "expected" / name).drop(
        columns=["seconds", "format_version"], errors="ignore"
    )
    pd.testing.assert_frame_equal(table[then.columns], then, check_dtype=False, **tolerance)


def test_a_record_keeps_every_value(stored):
    for run in run_folders(stored / "study"):
        then, now = json.loads((run.path / "run.json").read_text()), run.read_record().model_dump()
        del then["format_version"]
        for name, test in then.pop("test_sets").items():
            test.pop("measured", None)  # scores_version took its place
            assert test.items() <= now["test_sets"][name].items()
        assert then.items() <= now.items()


def test_a_checkpoint_gives_what_it_gave_then(task, stored, data, study, tmp_path):
    output = use(task, data, run_folders(study)[0].path, tmp_path / "output")
    assert output.iloc[:, 1].nunique() > 1
    assert_as_then(output, stored, "output.csv", rtol=0.01)


def test_a_study_gives_the_results_that_it_gave_then(stored):
    table = load_study(stored / "study").table
    assert_as_then(pd.read_csv(StringIO(table.to_csv(index=False))), stored, "results.csv")


def test_a_finished_run_is_done_and_a_stopped_one_resumes(task, stored, data, study, caplog):
    finished, stopped = run_folders(study)
    files, epochs = visible_files(finished.path), stopped.read_table("metrics")
    train(task, data, study, "0,1")
    assert "resuming after epoch 2" in caplog.text
    assert run_folders(study) == [finished, stopped]
    changed = {name for name, contents in visible_files(finished.path).items() if files.get(name) != contents}
    if task == "segmentation":  # it is scored again, at the masks' true size
        assert "run.json" in changed and changed.isdisjoint({"best.ckpt", "metrics.csv", "split.csv"})
        assert set(load_study(study).table["format_version"]) == {2}
    else:
        assert not changed and "2 runs, 1 done, 1 left" in caplog.text
    assert stopped.read_table("metrics")["seconds"][:2].tolist() == epochs["seconds"].tolist()
    # DeepLab has dropout, whose draws PyTorch does not keep the same across CPUs and builds.
    assert_as_then(
        stopped.read_table("metrics"), stored, "resumed.csv", rtol=0.02 if task == "segmentation" else 1e-3
    )
