"""Slurm's signals, sent to every process of a job that submitit runs on this machine."""

import signal
import time

import pytest

from lesion_agreement.runs.folder import run_folders
from tests.cli.processes import assert_whole
from tests.faults.commands import slow

TIME_OUT = [signal.SIGUSR2]
PREEMPTION = [signal.SIGTERM, signal.SIGUSR2]


@pytest.mark.parametrize("signals", [slow(TIME_OUT), PREEMPTION], ids=["time_out", "preemption"])
def test_a_job_with_loader_workers_is_requeued_and_resumes(launch, signals):
    sweep = launch("hydra/launcher=submitit_local", "trainer.max_epochs=12", "data.num_workers=2")
    sweep.wait_for_an_epoch()
    [run] = run_folders(sweep.study)
    job = sweep.owner_of(run)
    assert len(job.children()) >= 2
    for number in signals:
        for process in [*job.children(), job]:
            process.send_signal(number)
        time.sleep(0.5)
    assert sweep.wait() == 0, sweep.output + sweep.job_logs
    assert next(sweep.study.rglob("*_log.err")).read_text().count("Caught signal") == 1
    assert "resuming after epoch" in sweep.job_logs
    assert "FAILED" not in sweep.output + sweep.job_logs
    assert_whole(run)
