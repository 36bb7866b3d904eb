"""Set up a process that trains beside others. It runs before torch is loaded, so it imports little."""

import atexit
import gc
import io
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil
from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig

from lesion_agreement.cli.command import log_to_console
from lesion_agreement.process import OBJECTS_PER_COLLECTION

_seats: list[FileLock] = []  # held until the process ends


class _Shared(io.TextIOWrapper):
    """An output for whole lines. The progress bars of several runs would overwrite each other."""

    def __init__(self, number: int) -> None:
        super().__init__(os.fdopen(number, "wb", closefd=False), errors="replace", line_buffering=True)

    def isatty(self) -> bool:
        return False


def start_worker(parent: int, threads: int, cards: Sequence[str], seats: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends its workers
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    # The last makes this share the count of cores that joblib gives, and so bounds the loader's workers.
    os.environ.update(
        dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], str(threads))
    )
    if cards:
        os.environ["CUDA_VISIBLE_DEVICES"] = take_card(cards, Path(seats))
    multiprocessing.set_start_method(None, force=True)  # joblib's own is slow for a loader's workers
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    sys.stdout, sys.stderr = _Shared(1), _Shared(2)
    log_to_console("%(asctime)s [%(run)s] %(message)s")
    logging.root.handlers[0].addFilter(_name_run)


def take_card(cards: Sequence[str], seats: Path) -> str:
    """Claim a free entry of `cards`, which has one for each worker. A worker's end frees its entry."""
    for seat in cycle(range(len(cards))):
        with suppress(Timeout):
            _seats.append(FileLock(seats / str(seat)).acquire(timeout=0.1).lock)
            break
    return cards[seat]


def _name_run(record: logging.LogRecord) -> bool:
    record.run = HydraConfig.get().job.name if HydraConfig.initialized() else "worker"
    return True


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):  # on Windows, os.getppid() goes on naming a dead parent
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for loader in multiprocessing.active_children():
        loader.kill()
    os._exit(1)
