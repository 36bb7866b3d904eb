"""Settings of the whole process, changed only within a block: the caller may be a user's program."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_OBJECTS_PER_COLLECTION = 100_000


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Without arguments, it undoes whatever the block adds."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in list(variables or os.environ.keys() - before.keys()):
            os.environ.pop(name, None)
        os.environ.update({name: before[name] for name in variables if name in before})


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Imports and a data set's set-up make many small objects, and every full collection visits them all."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def log_level(level: int, *names: str) -> Iterator[None]:
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        yield
