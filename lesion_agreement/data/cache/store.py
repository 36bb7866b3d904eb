"""Results on disk under keys that say all they depend on, made once and shared by all processes."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.cache.shards import Record, Shard, counted, read_shards, write_shard
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import remove_leftovers, sole_writer
from lesion_agreement.io.problems import BadFile, Problem
from lesion_agreement.parallel import on_all_cores

logger = logging.getLogger(__name__)

VERSION = 3  # raise it whenever the same files and settings would give other rows
KEY = "S32"
Keys = NDArray[np.bytes_]
Make = Callable[[int], Record]  # from a position among the keys

_MOST_OPEN_SHARDS = 64
_FIRST_SHARD_SECONDS = 2.0
_ATTEMPTS = 5  # the cache may be deleted during a build


def key_of(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


class Found(NamedTuple):
    """What a store holds for a list of keys. Keys in `problems` have zeros for facts, and no row."""

    facts: NDArray[np.void]
    problems: dict[int, Problem]
    blocks: dict[int, NDArray[np.uint8]]
    places: NDArray[np.intp]  # [n, 2]: block and line

    def row(self, position: int) -> NDArray[np.uint8]:
        block, line = self.places[position]
        return counted(self.blocks[block][line])


@dataclass(frozen=True)
class Store:
    """A folder of shards. Each key has a few facts, read at once, and a row of bytes, memory-mapped."""

    cache_dir: Path
    name: str
    facts: tuple[tuple[str, str], ...] = ()
    row_bytes: int = 0

    @property
    def _folder(self) -> Path:
        return self.cache_dir / f"arrays-v{VERSION}" / self.name

    @property
    def _entry_type(self) -> np.dtype:
        return np.dtype([("key", KEY), *self.facts])

    def fetch(self, keys: Sequence[str], make: Make, title: str) -> Found:
        """Look the keys up, first storing `make(position)` for those that are missing.

        A BadFile from `make` is reported and not stored: a permission, say, can change without the file.
        """
        wanted = np.array(keys, KEY)
        problems: dict[int, Problem] = {}
        for _ in range(_ATTEMPTS):
            try:
                shards, places = self._locate(wanted)
                if self._missing(places, problems) or self._scattered(places):
                    with sole_writer(self._folder / "lock"):
                        self._complete(wanted, make, title, problems)
                    shards, places = self._locate(wanted)
                if not self._missing(places, problems):
                    return self._open(shards, places, problems)
            except FileNotFoundError:
                logger.info("The cache was deleted while in use; building it again")
            except OSError as error:
                raise self._unwritable(error.strerror) from error
        raise self._unwritable("its files keep vanishing")

    def count_missing(self, keys: Sequence[str]) -> int:
        return len(self._missing(self._locate(np.unique(np.array(keys, KEY)))[1], {}))

    def _unwritable(self, cause: object) -> UserError:
        return UserError(
            f"Cannot write the cache in {self.cache_dir}: {cause}. Make room or allow writing there, "
            "or set cache_dir to another folder."
        )

    def _locate(self, keys: Keys) -> tuple[list[Shard], NDArray[np.intp]]:
        """Each key's shard and line in it, or -1. The newest shard wins."""
        shards = read_shards(self._folder, self._entry_type, self.row_bytes)
        counts = [len(shard.entries) for shard in shards]
        stored = [key for shard in shards for key in shard.entries["key"].tolist()]
        numbers = dict(zip(stored, range(len(stored)), strict=True))
        found = np.array([numbers.get(key, -1) for key in keys.tolist()], np.intp)
        starts = np.cumsum([0, *counts])
        holders = np.searchsorted(starts, found, side="right") - 1
        return shards, np.column_stack([holders, found - starts[holders]])

    @staticmethod
    def _missing(places: NDArray[np.intp], problems: dict[int, Problem]) -> list[int]:
        return [at for at in np.flatnonzero(places[:, 0] < 0).tolist() if at not in problems]

    def _scattered(self, places: NDArray[np.intp]) -> list[int]:
        """Rows to copy into one shard, where many small additions would keep too many files open."""
        holders, counts = np.unique(places[places[:, 0] >= 0, 0], return_counts=True)
        if not self.row_bytes or len(holders) <= _MOST_OPEN_SHARDS:
            return []
        smallest = holders[np.argsort(counts)[: -_MOST_OPEN_SHARDS // 2]]
        return np.flatnonzero(np.isin(places[:, 0], smallest)).tolist()

    def _complete(self, keys: Keys, make: Make, title: str, problems: dict[int, Problem]) -> None:
        remove_leftovers(self._folder)
        shards, places = self._locate(keys)  # again: the lock's last owner may have done the work
        if scattered := self._scattered(places):
            copies = (
                Record(shards[at].entries[line].item(), shards[at].rows(self.row_bytes)[line].tobytes())
                for at, line in sorted(set(map(tuple, places[scattered].tolist())))
            )
            write_shard(self._folder, copies, self._entry_type)

        def attempt(position: int) -> Record | None:
            try:
                facts, row = make(position)
            except BadFile as error:
                problems[position] = error.problem
                return None
            return Record((keys[position], *facts), row)

        missing = self._missing(places, problems)
        firsts = {keys[position]: position for position in reversed(missing)}
        self._write(on_all_cores(attempt, sorted(firsts.values()), title))
        copies_of_bad_files = [at for at in missing if firsts[keys[at]] in problems and at not in problems]
        self._write(on_all_cores(attempt, copies_of_bad_files, title))

    def _write(self, results: Generator[Record | None]) -> None:
        start, records = time.monotonic(), filter(None, results)
        with closing(results):
            for first in records:
                # Shards grow with the time spent: they stay few, and a kill loses at most a sixth.
                now = time.monotonic()
                deadline = now + max(_FIRST_SHARD_SECONDS, (now - start) / 5)
                write_shard(self._folder, _until(deadline, first, records), self._entry_type)

    def _open(self, shards: list[Shard], places: NDArray[np.intp], problems: dict[int, Problem]) -> Found:
        facts = np.zeros(len(places), self._entry_type)
        blocks = {}
        for holder in np.unique(places[places[:, 0] >= 0, 0]).tolist():
            here = places[:, 0] == holder
            facts[here] = shards[holder].entries[places[here, 1]]
            if self.row_bytes:
                blocks[holder] = shards[holder].rows(self.row_bytes)
        return Found(facts, problems, blocks, places)


def _until(deadline: float, first: Record, rest: Iterator[Record]) -> Iterator[Record]:
    yield first
    while time.monotonic() < deadline and (record := next(rest, None)):
        yield record
