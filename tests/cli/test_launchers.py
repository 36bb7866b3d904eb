"""Hydra's launchers on a real Slurm and a real Ray. `make test-launchers` provides both."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lesion_agreement.study.run_folder import run_folders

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
EPOCHS = 60


@pytest.fixture
def launch(tiny, tmp_path):
    def start(*overrides):
        command = [sys.executable, "-m", "lesion_agreement.train", "-m", *tiny, *overrides]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "OMP_NUM_THREADS": "1"}, **output)

    return start


def wait_for_an_epoch(sweep, study):
    while not list(study.glob("runs/*/last.ckpt")):
        assert sweep.poll() is None, sweep.stdout.read()
        time.sleep(0.1)


def assert_whole(study):
    [run] = run_folders(study)
    assert run.read_table("metrics")["epoch"].tolist() == list(range(EPOCHS))
    assert run.read_record().test_sets


@pytest.mark.parametrize("launcher", [SLURM, RAY], ids=["slurm", "ray"])
def test_a_failure_is_reported_and_the_other_job_finishes(launch, tmp_path, launcher):
    sweep = launch(*launcher, "optimizer.lr=1e30,0.001")
    output = sweep.communicate(timeout=600)[0]
    assert sweep.returncode == 1
    assert "1 of 2 runs failed" in output
    assert sorted(run.read_record().status for run in run_folders(tmp_path / "study")) == [
        "failed",
        "trained",
    ]


def test_slurm_requeues_a_preempted_job_which_resumes(launch, tmp_path):
    study = tmp_path / "study"
    sweep = launch(*SLURM, f"trainer.max_epochs={EPOCHS}")
    wait_for_an_epoch(sweep, study)
    subprocess.run(["srun", "--partition=urgent", "--cpus-per-task=2", "true"], check=True, timeout=300)
    output = sweep.communicate(timeout=600)[0]
    assert sweep.returncode == 0, output
    assert "resuming after epoch" in "".join(log.read_text() for log in study.rglob("*_log.out"))
    assert_whole(study)


def test_a_running_ray_cluster_retries_a_killed_worker_which_resumes(launch, lesions, tmp_path):
    (tmp_path / "relative").symlink_to(lesions)
    study, ray = tmp_path / "study", Path(sys.executable).with_name("ray")
    subprocess.run([ray, "start", "--head", "--include-dashboard=false", "--disable-usage-stats"], check=True)
    try:
        sweep = launch(
            *RAY, "hydra.launcher.ray.init.address=auto", "data.root=relative", f"trainer.max_epochs={EPOCHS}"
        )
        wait_for_an_epoch(sweep, study)
        worker = subprocess.run(["pgrep", "-f", "^ray::.*_run_job"], capture_output=True, check=True)
        os.kill(int(worker.stdout.split()[0]), signal.SIGKILL)
        output = sweep.communicate(timeout=600)[0]
    finally:
        subprocess.run([ray, "stop", "--force"], check=True, capture_output=True)
    assert sweep.returncode == 0, output
    assert "resuming after epoch" in output
    assert_whole(study)
