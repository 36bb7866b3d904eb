"""Runs work in a forked process, which is killed or finds the disk full at its n-th change to a folder."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import traceback
from dataclasses import dataclass

import cv2
import numpy as np
import torch

FAULTS = ("kill", "full disk")
_ROOM = 20  # bytes that a file may still get once the fault has struck
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Ending:
    changes: tuple[str, ...] = ()  # the files that were opened for writing, renamed or removed, in order
    error: str | None = None  # as the user sees it
    killed: bool = False


class Child:
    """A kill comes just before a file is renamed or removed, or in the middle of a write."""

    def __init__(self, work, folder, fault=None, moment=None):
        context = multiprocessing.get_context("fork")  # a new process would spend seconds importing torch
        self._endings, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_attempt, args=(work, str(folder), fault, moment, sender))
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # a pool of threads does not survive a fork
        self._process.start()
        cv2.setNumThreads(threads)
        sender.close()

    def wait(self):
        if not self._endings.poll(_PATIENCE_SECONDS):
            self._process.kill()
            raise TimeoutError("The forked process hangs")
        try:
            ending = self._endings.recv()
        except EOFError:
            ending = Ending(killed=True)
        self._process.join()
        assert self._process.exitcode == (-signal.SIGKILL if ending.killed else 0)
        return ending


def strike(work, folder, fault, moment):
    """The fault must end the work, and a full disk with a short message that names it."""
    ending = Child(work, folder, fault, moment).wait()
    if fault == "kill":
        assert ending.killed, ending
    else:
        assert "File too large" in (ending.error or "no error"), ending
        assert "Traceback" not in ending.error, ending.error


def draw_faults(changes, count, seed):
    """Seeded (fault, moment) pairs. The disk can only fill while there is something left to write."""
    rng = np.random.default_rng(seed)
    writes = [at for at, change in enumerate(changes) if change.startswith("open")]
    faults = [FAULTS[(seed + number) % 2] for number in range(count)]
    return [(fault, int(rng.choice(len(changes) if fault == "kill" else writes))) for fault in faults]


def _attempt(work, folder, fault, moment, sender):
    torch.set_num_threads(1)
    gc.freeze()  # a collection would copy every page of the parent
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115 (pytest's capture is a file too)
    changes = []

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(event, arguments):
        writes = event == "open" and arguments[1] in ("w", "a")
        if not (writes or event in ("os.rename", "os.remove")) or not str(arguments[0]).startswith(folder):
            return
        if event == "os.remove" and not os.path.exists(arguments[0]):  # noqa: PTH110
            return
        changes.append(f"{event} {arguments[0]}")
        if len(changes) - 1 != moment:
            return
        if fault == "kill" and not writes:
            die()
        resource.setrlimit(resource.RLIMIT_FSIZE, (_ROOM, _ROOM))

    if fault == "kill":
        signal.signal(signal.SIGXFSZ, die)
    sys.addaudithook(watch)
    error = None
    try:
        work()
    except SystemExit as stop:
        error = str(stop.code)
    except Exception:
        error = traceback.format_exc()
    sender.send(Ending(tuple(changes), error))
