"""How far long work has come: a bar on a terminal, and elsewhere a line of the log now and then."""

import logging
import multiprocessing
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_A_LINE = 30
_LINE = "{desc}: {n_fmt} of {total_fmt}, {remaining} to go"


class Progress(tqdm):
    """Short work shows nothing. `options` are tqdm's."""

    def __init__(
        self, items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any
    ) -> None:
        # The bars of several workers would overwrite each other.
        self.is_bar = sys.stderr.isatty() and not multiprocessing.parent_process()
        lines = {"delay": SECONDS_A_LINE, "mininterval": SECONDS_A_LINE, "miniters": 1, "bar_format": _LINE}
        super().__init__(items, title, total, False, **({"delay": 1} if self.is_bar else lines), **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        if self.is_bar:
            return super().display(msg, pos)
        if msg is None and self.n:  # tqdm clears its bar with an empty message
            log.info("  %s", self)
        return False
