"""Three ways to run a batch of jobs: in this process, in workers beside it, or on a cluster."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from hydra.plugins.launcher import Launcher

from lesion_agreement.cli.job import KILLED, Job, Outcome
from lesion_agreement.cli.worker import start_worker
from lesion_agreement.errors import UserError, counted

if TYPE_CHECKING:
    from lesion_agreement.training.placement import Placement

log = logging.getLogger(__name__)

MakeLauncher = Callable[..., Launcher]  # the configured one, or joblib's if given its options

_POLL_SECONDS = 2


def in_turn(make_launcher: MakeLauncher, jobs: Sequence[Job]) -> dict[Job, Outcome]:
    """Train one run after another in this process."""
    outcomes: dict[Job, Outcome] = {}
    launcher, started = make_launcher(), time.monotonic()
    for done, job in enumerate(jobs):
        if len(jobs) > 1:
            log.info("Job %d of %d%s", done + 1, len(jobs), _time_left(started, done, len(jobs)))
        outcomes |= _launch(launcher, [job], done)
    return outcomes


def side_by_side(make_launcher: MakeLauncher, place: "Placement", jobs: Sequence[Job]) -> dict[Job, Outcome]:
    """Train several runs at once. One that may have failed for lack of memory is tried again alone."""

    def launch(batch: Sequence[Job], workers: int) -> dict[Job, Outcome]:
        workers = max(2, min(workers, len(batch)))  # joblib would run a single worker's jobs in this process
        cards = (place.cards * workers)[:workers] if len(batch) > 1 else place.cards[:1] * workers
        # Windows deletes no lock that an idle worker still holds.
        with TemporaryDirectory(ignore_cleanup_errors=True) as seats, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A worker stopped")  # to free its memory; it is replaced
            launcher = make_launcher(
                n_jobs=workers,
                batch_size=1,
                idle_worker_timeout=1,
                initializer=start_worker,
                initargs=(os.getpid(), place.threads, cards, seats),
            )
            return _launch(launcher, batch)

    at_once = min(place.workers, len(jobs))
    where = f"over {counted(len(place.cards), 'GPU')}" if place.cards else "on the CPU"
    log.info("Training %d at once, %s. jobs=1 trains one after another.", at_once, where)
    outcomes: dict[Job, Outcome] = {}
    with _reporting_progress(jobs, at_once):
        while left := [job for job in jobs if job not in outcomes]:
            alone = left
            if at_once > 1:
                try:
                    outcomes |= launch(left, at_once)
                    alone = [job for job in left if outcomes[job].may_pass_alone]
                except BrokenExecutor:
                    log.error("A worker was killed, perhaps for lack of memory. Fewer runs go at once now.")
                    outcomes |= {job: Outcome() for job in left if not job.plan.work_left()}
                    # joblib ends the other workers too, and does not say which was first.
                    alone = [job for job in left if job not in outcomes][:at_once]
                    at_once //= 2
            for job in alone:
                log.info("[%s] trains alone.", job.label)
                try:
                    outcomes |= launch([job], 1)
                except BrokenExecutor:
                    outcomes[job] = Outcome(error=KILLED)
                    log.error("[%s] FAILED: %s", job.label, KILLED)
    return outcomes


def on_cluster(make_launcher: MakeLauncher, jobs: Sequence[Job]) -> dict[Job, Outcome]:
    """Hand all the runs to Slurm or Ray, and wait for them."""
    log.info("Launching %d jobs.", len(jobs))
    with _reporting_progress(jobs, len(jobs)):
        try:
            return _launch(make_launcher(), jobs)
        except Exception as error:  # a launcher gives up at the first job that is killed outright
            raise UserError(
                f"The launcher lost a job: {error}\nOthers may still run. Repeat the command for the rest."
            ) from error


def _launch(launcher: Launcher, jobs: Sequence[Job], first: int = 0) -> dict[Job, Outcome]:
    results = launcher.launch([job.overrides for job in jobs], initial_job_idx=first)
    return {job: result.return_value for job, result in zip(jobs, results, strict=True)}


@contextmanager
def _reporting_progress(jobs: Sequence[Job], at_once: int) -> Iterator[None]:
    """Log each run as it ends, which its folder shows, since a launcher tells nothing until all have."""
    stop, started, left = threading.Event(), time.monotonic(), list(jobs)

    def report() -> None:
        while not stop.wait(_POLL_SECONDS):
            for job in [job for job in left if not job.plan.work_left()]:
                left.remove(job)
                done = len(jobs) - len(left)
                estimate = _time_left(started, max(done, at_once), len(jobs))
                log.info("[%s] is done: %d of %d%s", job.label, done, len(jobs), estimate)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _time_left(started: float, done: int, total: int) -> str:
    minutes = (time.monotonic() - started) / 60 / done * (total - done) if done else 0
    return f", about {minutes:.0f} min left" if minutes >= 1 else ""
