import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import torch
from filelock import FileLock, Timeout

from lesion_agreement.runs.folder import run_folders
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.training import callbacks
from tests.training.plans import trained

# DeepLab has dropout, so the network's own generator matters too.
LONGER = ["model=deeplab", "trainer.max_epochs=6"]


def outcome(run):
    return run.read_table("metrics").drop(columns="seconds"), run.read_table("counts")


@pytest.fixture
def run_alone(tiny, tmp_path):
    return lambda *overrides, study="study": trained(tmp_path / study, *tiny, *overrides)


@pytest.fixture(scope="module")
def unbroken():
    """The outcome of `LONGER`, once a test has needed it."""
    return []


@pytest.fixture
def assert_as_unbroken(run_alone, unbroken):
    def compare(run):
        unbroken[:] = unbroken or outcome(run_alone(*LONGER, study="unbroken"))
        for ours, theirs in zip(outcome(run), unbroken, strict=True):
            pd.testing.assert_frame_equal(ours, theirs, check_exact=True)

    return compare


@pytest.fixture
def interrupt(run_alone, monkeypatch):
    def run(*overrides, epoch):
        seed = callbacks.epoch_seed
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(callbacks, "epoch_seed", lambda s, e: sys.exit(1) if e == epoch else seed(s, e))
            run_alone(*overrides)

    return run


@pytest.mark.parametrize("workers", [0, 2])
def test_a_resumed_run_ends_with_the_same_scores_whatever_its_workers(
    run_alone, interrupt, assert_as_unbroken, caplog, workers
):
    caplog.set_level("INFO")
    interrupt(*LONGER, f"data.num_workers={workers}", epoch=2)
    assert_as_unbroken(run_alone(*LONGER, f"data.num_workers={workers}"))
    assert "resuming after epoch 2" in caplog.text


def test_a_truncated_checkpoint_starts_the_training_again(run_alone, interrupt, assert_as_unbroken, tmp_path):
    interrupt(*LONGER, epoch=1)
    last = run_folders(tmp_path / "study")[0].last_checkpoint
    last.write_bytes(last.read_bytes()[:10000])
    assert_as_unbroken(run_alone(*LONGER))


def start(tiny, tmp_path, *overrides):
    """The command in a process of its own, once it has stored an epoch."""
    process = subprocess.Popen([sys.executable, "-m", "lesion_agreement.train", *tiny, *overrides])
    while not list(tmp_path.glob("study/runs/*/last.ckpt")):
        assert process.poll() is None
        time.sleep(0.01)
    return process, run_folders(tmp_path / "study")[0]


def test_a_killed_owner_frees_its_run(train, tiny, tmp_path, assert_as_unbroken):
    process, run = start(tiny, tmp_path, *LONGER)
    with pytest.raises(Timeout):
        FileLock(run.path / ".lock").acquire(blocking=False)
    process.kill()
    process.wait()
    assert run.read_record().status == "unfinished"
    assert_as_unbroken(train(*LONGER)[0])
    assert not list(run.path.glob(".*.partial"))


def test_a_terminated_command_does_not_report_success(tiny, tmp_path):
    process, run = start(tiny, tmp_path, "trainer.max_epochs=1000")
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert run.read_record().status == "unfinished"


def test_a_finished_run_keeps_only_its_best_weights(run_alone):
    run = run_alone("trainer.max_epochs=3")
    checkpoint = torch.load(run.best_checkpoint, weights_only=True)
    metrics = run.read_table("metrics")
    kept = {"format_version", "description", "state_dict", "epoch", "score", "seen", "calibration"}
    assert set(checkpoint) == kept
    assert checkpoint["epoch"] == run.read_record().best_epoch == metrics["val_jaccard"].idxmax()
    assert not run.last_checkpoint.exists()


@pytest.fixture
def scoring(monkeypatch):
    """Makes each epoch's validation score the given one."""

    def script(scores):
        def log_score(module):
            module.log("val_jaccard", scores[module.current_epoch])

        monkeypatch.setattr(SegmentationModule, "on_validation_epoch_end", log_score)

    return script


@pytest.mark.parametrize("stop", [5, 11, 12])
def test_the_rate_falls_after_ten_epochs_without_gain_wherever_a_run_is_stopped(
    run_alone, interrupt, scoring, stop
):
    scoring([0.1, 0.5, *[0.5] * 11])
    keys = (
        "optimizer.schedule=plateau",
        "optimizer.lr=0.01",
        "trainer.max_epochs=13",
        "trainer.steps_per_epoch=2",
    )
    interrupt(*keys, epoch=stop)
    assert run_alone(*keys).read_table("metrics")["lr"].tolist() == pytest.approx([0.01] * 12 + [0.001])


@pytest.mark.parametrize("stop", [0, 3])
def test_patience_stops_a_run_that_no_longer_improves(run_alone, interrupt, scoring, stop):
    scoring([0.1, 0.5, 0.4, 0.5, 0.9])
    interrupt("trainer.max_epochs=9", "trainer.patience=2", "trainer.steps_per_epoch=3", epoch=stop)
    run = run_alone("trainer.max_epochs=9", "trainer.patience=2", "trainer.steps_per_epoch=3")
    assert run.read_table("metrics")["step"].tolist() == [3, 6, 9, 12]
    assert run.read_record().best_epoch == 1
