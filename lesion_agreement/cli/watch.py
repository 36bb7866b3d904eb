"""Follow runs that other processes are working on, through their folders."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lesion_agreement.cli.job import Job
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.runs.locks import is_owned

log = logging.getLogger(__name__)

_POLL_SECONDS = 2


def wait_until_idle(folders: Sequence[RunFolder], quiet_seconds: float = 0) -> None:
    """Return once no process has had any of the runs for `quiet_seconds`."""
    last_busy = time.monotonic()
    while True:
        if any(map(is_owned, folders)):
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy >= quiet_seconds:
            return
        time.sleep(_POLL_SECONDS)


def time_left(started: float, done: int, total: int) -> str:
    minutes = (time.monotonic() - started) / 60 / done * (total - done) if done else 0
    return f", about {minutes:.0f} min left" if minutes >= 1 else ""


@contextmanager
def reporting_progress(jobs: Sequence[Job], workers: int | None = None) -> Iterator[None]:
    """Log each run as it ends or fails. `workers` on this machine show their own failures."""
    stop, started = threading.Event(), time.monotonic()
    errors = {job: job.plan.record().error for job in jobs}  # of the runs that are not done

    def report() -> None:
        while not stop.wait(_POLL_SECONDS):
            for job, earlier in list(errors.items()):
                errors[job] = job.plan.record().error
                if not workers and errors[job] and errors[job] != earlier:
                    log.error("[%s] FAILED: %s", job.label, errors[job])
                elif not job.plan.work_left():
                    del errors[job]
                    done = len(jobs) - len(errors)
                    estimate = time_left(started, max(done, workers), len(jobs)) if workers else ""
                    log.info("[%s] is done: %d of %d%s", job.label, done, len(jobs), estimate)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        stop.set()
        reporter.join()
