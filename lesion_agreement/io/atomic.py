"""Writes that a kill, a full disk or a second writer cannot leave half done."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has ended without an error."""
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        once_closed(path, partial.replace)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk does not say where
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def once_closed(path: Path, change: Callable[[Path], object]) -> None:
    """Replace or delete a file with `change`. On Windows, wait until no other program has it open."""
    for attempt in count():
        try:
            change(path)
            return
        except PermissionError:
            if not (sys.platform == "win32" and path.is_file() and os.access(path, os.W_OK)):
                raise
            if attempt == 2:  # a virus scanner lets go sooner
                log.warning("Waiting for %s, which another program has open. Close it there.", path)
            time.sleep(1)


def write_bytes(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(contents)


@contextmanager
def sole_writer(lock_file: Path) -> Iterator[None]:
    """Wait until no other process writes to the folder of `lock_file`, which is made if it is missing."""
    lock = FileLock(lock_file)
    try:
        held = lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another command that is writing to %s.", lock_file.parent)
        held = lock.acquire()
    with held:
        yield


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of killed writes under `folder`. Call it only as the sole writer."""
    for path in folder.rglob(".?*.*.partial"):
        path.unlink(missing_ok=True)
