"""Run folders and checkpoints of all four tasks, as release 0.2.0 wrote them."""

import hashlib
import shutil

import pandas as pd
import pytest

from lesion_agreement.runs.folder import run_folders
from tests.faults.commands import TASKS, command, visible_files
from tests.faults.release_0_2 import STORED, train, use, write_data
from tests.faults.structure import rebuild_checkpoints

DATA_SHA256 = "27ed28c5b1988f504314d5e6ec830328b34a6b1549917bd2a7f2bf09b8ad0049"

pytestmark = pytest.mark.parametrize("task", TASKS)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = write_data(tmp_path_factory.mktemp("released"))
    files = b"".join(path.read_bytes() for path in sorted(root.glob("*/*")))
    if hashlib.sha256(files).hexdigest() != DATA_SHA256:
        pytest.skip("this Pillow encodes the lesions otherwise, which makes them other data")
    return root


@pytest.fixture
def study(task, tmp_path):
    rebuild_checkpoints(shutil.copytree(STORED / task / "study", tmp_path / "study"))
    return tmp_path / "study"


def assert_as_then(table, task, name, **tolerance):
    stored = pd.read_csv(STORED / task / "expected" / name).drop(columns="seconds", errors="ignore")
    pd.testing.assert_frame_equal(table[stored.columns], stored, check_dtype=False, **tolerance)


def test_a_checkpoint_gives_what_it_gave_then(task, data, study, tmp_path):
    output = use(task, data, run_folders(study)[0].path, tmp_path / "output")
    assert output.iloc[:, 1].nunique() > 1
    assert_as_then(output, task, "output.csv", rtol=0.01)


def test_a_study_gives_the_results_that_it_gave_then(task, study):
    command("analyze", f"study={study}")
    assert_as_then(pd.read_csv(study / "results.csv"), task, "results.csv")


def test_a_finished_run_is_done_and_a_stopped_one_resumes(task, data, study, caplog):
    finished, stopped = run_folders(study)
    files, epochs = visible_files(finished.path), stopped.read_table("metrics")
    train(task, data, study, "0,1")
    assert "2 runs, 1 done, 1 left" in caplog.text and "resuming after epoch 2" in caplog.text
    assert run_folders(study) == [finished, stopped]
    assert visible_files(finished.path) == files
    assert stopped.read_table("metrics")["seconds"][:2].tolist() == epochs["seconds"].tolist()
    # DeepLab has dropout, whose draws PyTorch does not keep the same across CPUs and builds.
    assert_as_then(
        stopped.read_table("metrics"), task, "resumed.csv", rtol=0.02 if task == "segmentation" else 1e-3
    )
