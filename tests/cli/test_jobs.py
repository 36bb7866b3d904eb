"""Runs side by side, in real worker processes."""

import os
import re
import signal
import time

import pandas as pd
import psutil
import pytest
import torch

from lesion_agreement.runs.folder import run_folders
from tests.cli.processes import assert_whole


def test_runs_side_by_side_equal_those_in_turn_and_a_failure_shows_at_once(launch, train, tmp_path, request):
    keys = "model=deeplab", "trainer.max_epochs=3", "seed=0,1"
    sweep = launch(*keys, "optimizer.lr=1e30,0.001", "jobs=2", "data.num_workers=1")
    assert sweep.wait() == 1
    # Either worker may start first.
    assert sweep.output.index("optimizer.lr=1e+30]   FAILED") < sweep.output.rindex("epoch 3/3")
    assert "2 of 4 runs failed" in sweep.output
    assert len(re.findall(r"(?m)^[\d:]+ \[seed=\d optimizer.lr=0.001\] +epoch \d/3", sweep.output)) == 6
    assert sweep.output.count("using 24 images") == 1

    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(1)
    train(*keys, "optimizer.lr=0.001", "jobs=1", f"output_dir={tmp_path / 'in turn'}")
    beside = {run.name: run for run in run_folders(sweep.study) if run.read_record().status == "trained"}
    in_turn = run_folders(tmp_path / "in turn")
    assert [run.name for run in in_turn] == list(beside)
    for run in in_turn:
        for table in ("metrics", "counts"):
            tables = (
                each.read_table(table).drop(columns="seconds", errors="ignore")
                for each in (run, beside[run.name])
            )
            pd.testing.assert_frame_equal(*tables, check_exact=True)


def is_alive(process):
    """A zombie has ended, though in a container nobody may ever collect it."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("stop", ["ctrl_c", pytest.param("kill", marks=pytest.mark.slow)])
def test_a_stopped_sweep_leaves_no_process(launch, stop):
    sweep = launch("seed=0,1,2", "jobs=2", "trainer.max_epochs=1000", "data.num_workers=1")
    sweep.wait_for_an_epoch(runs=2)
    family = sweep.process.children(recursive=True)
    if stop == "ctrl_c":
        os.killpg(sweep.process.pid, signal.SIGINT)
        assert sweep.wait() == 130
        assert "Traceback" not in sweep.output
    else:
        sweep.process.kill()
    deadline = time.monotonic() + 10
    while any(map(is_alive, family)):
        assert time.monotonic() < deadline, list(filter(is_alive, family))
        time.sleep(0.05)
    assert [run.read_record().status for run in run_folders(sweep.study)] == ["unfinished"] * 2


@pytest.mark.slow
def test_a_run_whose_worker_is_killed_again_and_again_is_the_only_one_lost(launch):
    sweep = launch("seed=0,1,2", "jobs=2", "trainer.max_epochs=60")
    sweep.wait_for_an_epoch(runs=2)
    doomed = run_folders(sweep.study)[0]
    sweep.owner_of(doomed).kill()
    sweep.wait_for(lambda: "[seed=0]   resuming" in sweep.output)
    sweep.owner_of(doomed).kill()
    assert sweep.wait() == 1
    assert re.search(r"1 of 3 runs failed:\n  seed=0 .*\n.*killed", sweep.output)
    _, second, third = run_folders(sweep.study)
    assert_whole(second)
    assert_whole(third)


@pytest.mark.slow
def test_a_terminated_worker_loses_only_its_run(launch):
    sweep = launch("seed=0,1", "jobs=2", "trainer.max_epochs=60")
    sweep.wait_for_an_epoch()
    doomed = next(run for run in run_folders(sweep.study) if run.last_checkpoint.exists())
    sweep.owner_of(doomed).terminate()
    assert sweep.wait() == 1
    assert "1 of 2 runs failed" in sweep.output
    assert_whole(*(run for run in run_folders(sweep.study) if run != doomed))
