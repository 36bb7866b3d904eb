"""Hydra's launchers on a real Slurm and a real Ray. `make test-launchers` provides both."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lesion_agreement.runs.folder import run_folders
from tests.cli.processes import assert_whole

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif("IN_TEST_CLUSTER" not in os.environ, reason="run by make test-launchers"),
]

SLURM = [
    "launcher=slurm",
    "hydra.launcher.gpus_per_node=null",
    "hydra.launcher.cpus_per_task=1",
    "hydra.launcher.mem_gb=3",
]
RAY = ["launcher=ray", "hydra.launcher.ray.remote.num_gpus=0", "hydra.launcher.ray.remote.num_cpus=1"]


@pytest.mark.parametrize("launcher", [SLURM, RAY], ids=["slurm", "ray"])
def test_a_failure_is_reported_and_the_other_job_finishes(launch, launcher):
    sweep = launch(*launcher, "optimizer.lr=1e30,0.001")
    assert sweep.wait() == 1
    assert "1 of 2 runs failed" in sweep.output
    assert sorted(run.read_record().status for run in run_folders(sweep.study)) == ["failed", "trained"]


PREEMPTION = ["srun", "--partition=urgent", "--cpus-per-task=2", "true"]
TIME_OUT = [
    "scancel",
    "--signal=USR2",
    "--name=lesion_agreement",
]  # what Slurm sends shortly before the limit


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("cause", [PREEMPTION, TIME_OUT], ids=["preemption", "time_out"])
def test_slurm_requeues_a_stopped_job_which_resumes(launch, cause, workers):
    sweep = launch(*SLURM, "trainer.max_epochs=60", f"data.num_workers={workers}")
    sweep.wait_for_an_epoch()
    subprocess.run(cause, check=True, timeout=300)
    assert sweep.wait() == 0, sweep.output + sweep.job_logs
    assert "resuming after epoch" in sweep.job_logs
    assert "FAILED" not in sweep.output + sweep.job_logs
    assert_whole(*run_folders(sweep.study))


def test_a_running_ray_cluster_retries_a_killed_worker_which_resumes(launch, lesions, tmp_path):
    (tmp_path / "relative").symlink_to(lesions)
    ray = Path(sys.executable).with_name("ray")
    subprocess.run([ray, "start", "--head", "--include-dashboard=false", "--disable-usage-stats"], check=True)
    try:
        sweep = launch(
            *RAY, "hydra.launcher.ray.init.address=auto", "data.root=relative", "trainer.max_epochs=60"
        )
        sweep.wait_for_an_epoch()
        worker = subprocess.run(["pgrep", "-f", "^ray::.*_run_job"], capture_output=True, check=True)
        os.kill(int(worker.stdout.split()[0]), signal.SIGKILL)
        assert sweep.wait() == 0, sweep.output
    finally:
        subprocess.run([ray, "stop", "--force"], check=True, capture_output=True)
    assert "resuming after epoch" in sweep.output
    assert_whole(*run_folders(sweep.study))
