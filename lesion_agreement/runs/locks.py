"""One writer for each run. The system frees the lock when its owner dies, however that happens."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import leftovers
from lesion_agreement.runs.folder import RunFolder

_PATIENCE_SECONDS = 1  # outlasts the glance that `is_owned` takes


class RunBusyError(UserError):
    """Another process is writing this run."""


@contextmanager
def owning(folder: RunFolder) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = _lock(folder)
    try:
        lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        raise RunBusyError(f"Another process is working on {folder.path}.") from None
    try:
        for leftover in leftovers(folder.path):
            leftover.unlink()
        yield
    finally:
        lock.release()


def is_owned(folder: RunFolder) -> bool:
    if not folder.path.is_dir():
        return False
    try:
        with _lock(folder).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _lock(folder: RunFolder) -> FileLock:
    return FileLock(folder.path / ".lock")
