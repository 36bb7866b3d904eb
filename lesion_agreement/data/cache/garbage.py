"""Keeps Python's garbage collector from making the set-up of a large data set slower for each image."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """A set-up makes dozens of small objects for each image, and every full collection visits them all."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
