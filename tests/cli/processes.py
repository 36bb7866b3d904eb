"""`train` in a process of its own, for the tests that send it signals."""

import os
import subprocess
import sys
import time

import psutil

_PATIENCE_SECONDS = 300


class Sweep:
    def __init__(self, folder, overrides):
        self.study, self._log = folder / "study", folder / "output.txt"
        command = [sys.executable, "-m", "lesion_agreement.train", "-m", *overrides]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT, process_group=0
            )

    @property
    def output(self):
        return self._log.read_text()

    @property
    def job_logs(self):
        return "".join(log.read_text() for log in self.study.rglob("*_log.*"))

    def wait_for(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.output + self.job_logs
            time.sleep(0.02)

    def wait_for_an_epoch(self, runs=1):
        self.wait_for(lambda: len(list(self.study.glob("runs/*/last.ckpt"))) >= runs)

    def owner_of(self, run):
        """The process that trains a run. Its loader's workers come later in the list."""
        lock = str(run.path / ".lock")
        family = self.process.children(recursive=True)
        return next(child for child in family if lock in (file.path for file in child.open_files()))

    def wait(self):
        return self.process.wait(_PATIENCE_SECONDS)


def assert_whole(run):
    assert run.read_table("metrics")["epoch"].tolist() == list(
        range(run.read_record().settings["trainer.max_epochs"])
    )
    assert run.read_record().test_sets
