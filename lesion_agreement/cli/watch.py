"""Follow runs that other processes are working on, through their folders."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lesion_agreement.study.run_folder import RunFolder
from lesion_agreement.training.ownership import is_owned
from lesion_agreement.training.plan import RunPlan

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


@contextmanager
def reporting_progress(plans: Sequence[RunPlan]) -> Iterator[None]:
    """Log each run as it ends or fails. Launchers say nothing until their last job has ended."""
    stop = threading.Event()

    def report() -> None:
        errors = {plan.folder.name: plan.record().error for plan in plans}
        left = {plan.folder.name: plan for plan in plans}
        while not stop.wait(_POLL_SECONDS):
            for name, plan in list(left.items()):
                error = plan.record().error
                if error and error != errors[name]:
                    log.error("%s FAILED: %s", name, error)
                elif not plan.work_left():
                    del left[name]
                    log.info("%s is done (%d of %d).", name, len(plans) - len(left), len(plans))
                errors[name] = error

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        stop.set()
        reporter.join()
