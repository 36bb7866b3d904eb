"""Three ways to run a batch of jobs: in this process, in workers beside it, or on a cluster."""

import logging
import os
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from hydra.plugins.launcher import Launcher

from lesion_agreement.cli.job import KILLED, Job, Outcome
from lesion_agreement.cli.watch import reporting_progress, time_left, wait_until_idle
from lesion_agreement.cli.worker import start_worker
from lesion_agreement.errors import UserError, counted

if TYPE_CHECKING:
    from lesion_agreement.training.placement import Placement

log = logging.getLogger(__name__)

MakeLauncher = Callable[..., Launcher]  # the configured one, or joblib's if given its options

_HANDOVER_SECONDS = 60  # the longest that a launcher takes between two jobs


def in_turn(make_launcher: MakeLauncher, jobs: Sequence[Job]) -> dict[Job, Outcome]:
    """Train one run after another in this process."""
    outcomes: dict[Job, Outcome] = {}
    launcher, started = make_launcher(), time.monotonic()
    for done, job in enumerate(jobs):
        if len(jobs) > 1:
            log.info("Job %d of %d%s", done + 1, len(jobs), time_left(started, done, len(jobs)))
        outcomes |= _launch(launcher, [job], done)
    return outcomes


def side_by_side(make_launcher: MakeLauncher, place: "Placement", jobs: Sequence[Job]) -> dict[Job, Outcome]:
    """Train several runs at once. One that may have failed for lack of memory is tried again alone."""

    def launch(batch: Sequence[Job], workers: int) -> dict[Job, Outcome]:
        workers = max(2, min(workers, len(batch)))  # joblib would run a single worker's jobs in this process
        cards = (place.cards * workers)[:workers] if len(batch) > 1 else place.cards[:1] * workers
        with TemporaryDirectory() as seats, warnings.catch_warnings():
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
    where = (
        f"over {counted(len(place.cards), 'GPU')}"
        if place.cards
        else f"on {counted(place.threads, 'thread')} each"
    )
    log.info("Training %d at once, %s. jobs=1 trains one after another.", at_once, where)
    outcomes: dict[Job, Outcome] = {}
    with reporting_progress(jobs, at_once):
        while left := [job for job in jobs if job not in outcomes]:
            if at_once == 1:
                alone = left
            else:
                try:
                    outcomes |= launch(left, at_once)
                    alone = [job for job in left if outcomes[job].may_pass_alone]
                except BrokenExecutor:
                    log.error(
                        "A worker was killed, perhaps for lack of memory. Fewer runs train at once now."
                    )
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
    launcher = make_launcher()
    with reporting_progress(jobs):
        try:
            return _launch(launcher, jobs)
        except Exception as error:
            # A launcher gives up at the first job that is killed outright, while the others still run.
            log.error("The launcher lost a job: %s", error)
            if not any(job.plan.folder.path.exists() for job in jobs):
                raise UserError(f"The launcher started no job: {error}") from error
            wait_until_idle([job.plan.folder for job in jobs], _HANDOVER_SECONDS)
    lost = "killed, cancelled, or still in the launcher's queue"
    return {job: Outcome((job.plan.record().error or lost) if job.plan.work_left() else None) for job in jobs}


def _launch(launcher: Launcher, jobs: Sequence[Job], first: int = 0) -> dict[Job, Outcome]:
    results = launcher.launch([job.overrides for job in jobs], initial_job_idx=first)
    return {job: result.return_value for job, result in zip(jobs, results, strict=True)}
