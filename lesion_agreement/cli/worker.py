"""A process that trains beside others."""

import atexit
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil
from joblib.externals.loky import ProcessPoolExecutor  # unlike Python's, it runs no user's script again

from lesion_agreement.cli.command import log_to_console
from lesion_agreement.cli.job import Job, Outcome, run_job
from lesion_agreement.process import collecting_rarely

# The last makes this share the count of cores that joblib gives, and so bounds the loader's workers.
_THREAD_LIMITS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"


def new_worker(seat: int, threads: int, cards: Sequence[str]) -> ProcessPoolExecutor:
    """Make a pool of one process, which starts at its first job. The seats take the cards in turn."""
    variables = dict.fromkeys(_THREAD_LIMITS, str(threads)) | {"PYTHONUNBUFFERED": "1"}
    if cards:
        variables["CUDA_VISIBLE_DEVICES"] = cards[seat % len(cards)]
    return ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env=variables)


def run_in_worker(job: Job) -> Outcome:
    log_to_console(f"[{job.label}] ")
    with collecting_rarely():
        return run_job(job)


def _start(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends its workers
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # joblib's own is slow for a loader's workers
    atexit.register(gc.freeze)


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):  # on Windows, os.getppid() goes on naming a dead parent
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for loader in multiprocessing.active_children():
        loader.kill()
    os._exit(1)
