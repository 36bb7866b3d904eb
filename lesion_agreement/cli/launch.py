"""Three ways to run a sweep's jobs: in this process, in workers beside it, or on a cluster."""

import logging
import threading
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import TYPE_CHECKING

from hydra.plugins.launcher import Launcher

from lesion_agreement.cli.job import Job, Outcome, run_job
from lesion_agreement.cli.worker import new_worker, run_in_worker
from lesion_agreement.errors import UserError, counted

if TYPE_CHECKING:
    from lesion_agreement.training.placement import Placement

log = logging.getLogger(__name__)

_POLL_SECONDS = 2
_KILLED = "Its process was killed, by a user or for lack of memory."


class _Tally:
    """Collects the outcomes as the jobs end, and logs how long the rest may take."""

    def __init__(self, total: int, at_once: int = 1) -> None:
        self.total, self.at_once, self.started = total, at_once, time.monotonic()
        self.outcomes: dict[Job, Outcome] = {}

    def add(self, job: Job, outcome: Outcome) -> None:
        self.outcomes[job] = outcome
        done = len(self.outcomes)
        minutes = (time.monotonic() - self.started) / 60 / max(done, self.at_once) * (self.total - done)
        if self.total > 1:
            left = f", about {minutes:.0f} min left" if minutes >= 1 else ""
            log.info("[%s] has ended: %d of %d%s", job.label, done, self.total, left)


def in_turn(jobs: Sequence[Job]) -> dict[Job, Outcome]:
    """Train one run after another in this process."""
    tally = _Tally(len(jobs))
    for job in jobs:
        tally.add(job, run_job(job))
    return tally.outcomes


def side_by_side(jobs: Sequence[Job], place: "Placement") -> dict[Job, Outcome]:
    """Train several runs at once. One that may have failed for lack of memory is tried again alone."""
    at_once = min(place.workers, len(jobs))
    where = f"over {counted(len(place.cards), 'GPU')}" if place.cards else "on the CPU"
    log.info("Training %d at once, %s. jobs=1 trains one after another.", at_once, where)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped")  # to free its memory; it is replaced
        outcomes = _in_workers(jobs, at_once, place)
        for job in [job for job in jobs if outcomes[job].may_pass_alone and at_once > 1]:
            log.info("[%s] trains again, alone.", job.label)
            outcomes |= _in_workers([job], 1, place)
    return outcomes


def _in_workers(jobs: Sequence[Job], count: int, place: "Placement") -> dict[Job, Outcome]:
    """Each seat has a process of its own, so one that is killed loses only its job."""
    workers = [new_worker(seat, place.threads, place.cards) for seat in range(count)]
    waiting, free, tally = list(jobs), list(range(count)), _Tally(len(jobs), count)
    running: dict[Future[Outcome], tuple[int, Job]] = {}
    try:
        while waiting or running:
            while waiting and free:
                seat, job = free.pop(0), waiting.pop(0)
                running[workers[seat].submit(run_in_worker, job)] = seat, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                seat, job = running.pop(future)
                try:
                    tally.add(job, future.result())
                except (BrokenExecutor, SystemExit) as end:  # the second follows a request to terminate
                    log.error("[%s] FAILED: %s", job.label, _KILLED)
                    tally.add(job, Outcome(_KILLED, may_pass_alone=isinstance(end, BrokenExecutor)))
                    workers[seat].shutdown()
                    workers[seat] = new_worker(seat, place.threads, place.cards)
                free.append(seat)
    finally:
        for worker in workers:
            worker.shutdown(kill_workers=len(free) < count)
    return tally.outcomes


def on_cluster(jobs: Sequence[Job], launcher: Launcher) -> dict[Job, Outcome]:
    """Hand all the runs to Slurm or Ray, and wait for them."""
    log.info("Launching %d jobs.", len(jobs))
    stop, tally = threading.Event(), _Tally(len(jobs), len(jobs))

    def watch_folders() -> None:  # a launcher tells nothing until all jobs have ended
        while not stop.wait(_POLL_SECONDS):
            for job in jobs:
                if job not in tally.outcomes and not job.plan.work_left():
                    tally.add(job, Outcome())

    threading.Thread(target=watch_folders, daemon=True).start()
    try:
        results = launcher.launch([job.overrides for job in jobs], initial_job_idx=0)
        return {job: result.return_value for job, result in zip(jobs, results, strict=True)}
    except Exception as error:  # a launcher gives up at the first job that is killed outright
        raise UserError(
            f"The launcher lost a job: {error}\nOthers may still run. Repeat the command for the rest."
        ) from error
    finally:
        stop.set()
