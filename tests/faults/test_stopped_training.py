"""Kills, full disks, rival sweeps and divergence, for the training of every task."""

import shutil
from functools import partial

import pandas as pd
import pytest
import torch

from lesion_agreement.errors import UserError
from lesion_agreement.runs.checkpoints import find_checkpoints
from lesion_agreement.runs.folder import RunFolder, run_folders
from lesion_agreement.study.results import load_study
from lesion_agreement.training.checkpoints import read_checkpoint, write_checkpoint
from lesion_agreement.training.module import TaskModule
from tests.faults.commands import TASKS, command, leftovers, slow, visible_files
from tests.faults.injection import Child, draw_faults, strike


def assert_same_run(run, expected):
    assert run.read_record() == expected.read_record()
    ours, theirs = visible_files(run.path), visible_files(expected.path)
    for name in set(theirs) - {"config.yaml", "metrics.csv", "best.ckpt", "run.json"}:
        assert ours[name] == theirs[name], name
    curves = (each.read_table("metrics").drop(columns="seconds") for each in (run, expected))
    pd.testing.assert_frame_equal(*curves, check_exact=True)
    weights = (read_checkpoint(each.best_checkpoint)["state_dict"] for each in (run, expected))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not leftovers(run.path) and not run.last_checkpoint.exists()


def assert_nothing_partial_is_used(run, expected):
    study, record = run.path.parents[1], run.read_record()
    if record and record.test_sets:
        whole = load_study(expected.path.parents[1]).table
        pd.testing.assert_frame_equal(
            load_study(study).table, whole[whole["test_set"].isin(record.test_sets)]
        )
    else:
        with pytest.raises(UserError, match="has no finished run"):
            load_study(study)
    if not record or record.status != "trained":
        with pytest.raises(UserError, match="not finished"):
            find_checkpoints([study])


def stored_seconds(run):
    """Of the epochs that are safe. One that was trained again would have taken another time."""
    if run.last_checkpoint.exists():
        return run.read_table("metrics")["seconds"].tolist()[
            : read_checkpoint(run.last_checkpoint)["epoch"] + 1
        ]
    record = run.read_record()
    return run.read_table("metrics")["seconds"].tolist() if record and record.status == "trained" else []


def changes_of(train, study):
    ending = Child(partial(train, study), study).wait()
    assert not ending.error, ending.error
    shutil.rmtree(study)
    return ending.changes


@pytest.mark.parametrize(
    ("task", "count", "seed"),
    [("segmentation", 1, 0), *(slow(task, 4, seed) for seed, task in enumerate(TASKS, 1))],
)
def test_a_stopped_training_ends_as_one_that_never_stopped(trainer, undisturbed, tmp_path, task, count, seed):
    train, expected, study = trainer(task), undisturbed(task), tmp_path / "study"
    run = RunFolder(study / "runs" / expected.name)
    for fault, moment in draw_faults(changes_of(train, study), count, seed):
        strike(partial(train, study), study, fault, moment)
        assert_nothing_partial_is_used(run, expected)
        safe = stored_seconds(run)
        train(study)
        assert stored_seconds(run)[: len(safe)] == safe
        assert_same_run(run, expected)
        shutil.rmtree(study)


@pytest.mark.slow
@pytest.mark.parametrize("damaged", ["best.ckpt", "last.ckpt"])
def test_a_training_that_starts_again_and_is_killed_mixes_nothing(trainer, undisturbed, tmp_path, damaged):
    train, expected, study = trainer("segmentation"), undisturbed("segmentation"), tmp_path / "study"
    run, changes = RunFolder(study / "runs" / expected.name), changes_of(train, study)
    first, second = (
        at for at, change in enumerate(changes) if "os.rename" in change and "last.ckpt" in change
    )
    strike(partial(train, study), study, "kill", second + 1)
    (run.path / damaged).write_bytes((run.path / damaged).read_bytes()[:5000])
    strike(partial(train, study), study, "kill", first)
    assert not run.last_checkpoint.exists()
    train(study)
    assert_same_run(run, expected)


def test_a_disk_that_fills_within_a_checkpoint_is_named(tmp_path):
    def write():
        try:
            write_checkpoint(tmp_path / "last.ckpt", {"weights": torch.zeros(100_000)})
        except OSError as error:
            raise SystemExit(error) from None

    ending = Child(write, tmp_path, "full disk", 0).wait()
    assert ending.error.endswith(f"File too large: '{tmp_path / 'last.ckpt'}'")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("task", ["segmentation", slow("synthesis")])
def test_two_sweeps_on_one_study_train_each_run_once(trainer, undisturbed, tmp_path, task):
    expected = undisturbed(task)
    rivals = [Child(partial(trainer(task), tmp_path, "seed=0,1"), tmp_path) for _ in range(2)]
    endings = [rival.wait() for rival in rivals]
    assert [(ending.error, ending.killed) for ending in endings] == [(None, False)] * 2
    begun = [change for ending in endings for change in ending.changes if "os.rename" in change]
    assert sum("split.csv" in change for change in begun) == 2
    assert [run.read_record().status for run in run_folders(tmp_path)] == ["trained"] * 2
    assert_same_run(RunFolder(tmp_path / "runs" / expected.name), expected)


def assert_reported_as_diverged(train, study, *keys):
    with pytest.raises(SystemExit, match=r"(?s)1 of 1 runs failed.*diverged.*optimizer.lr"):
        train(study, *keys)
    [run] = run_folders(study)
    assert (run.read_record().status, run.read_record().test_sets) == ("failed", {})
    with pytest.raises(SystemExit, match="Missing, failed: 1 run"):
        command("analyze", f"study={study}")
    with pytest.raises(UserError, match="not finished"):
        find_checkpoints([study])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("epochs", [1, slow(3)])
def test_a_diverged_training_is_a_failure_and_no_score(trainer, tmp_path, task, epochs):
    """With one epoch of one step, no loss ever sees the weights that overflow."""
    keys = "optimizer.lr=1e30", "optimizer.schedule=constant", f"trainer.max_epochs={epochs}"
    assert_reported_as_diverged(trainer(task), tmp_path, *keys)


def test_weights_that_the_last_step_ruined_are_not_stored(trainer, tmp_path, monkeypatch):
    def ruin(module, *_):
        next(module.network.parameters()).data.fill_(torch.nan)

    monkeypatch.setattr(TaskModule, "on_train_batch_end", ruin)
    assert_reported_as_diverged(trainer("synthesis"), tmp_path, "trainer.max_epochs=1")
    assert not run_folders(tmp_path)[0].best_checkpoint.exists()
