"""Results on disk under keys that say all they depend on, made once and shared by all processes.

A store's files are shards. A shard is its rows and then their index, and never changes once it has its name.
"""

import logging
import mmap
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import remove_leftovers, replacing, sole_writer
from lesion_agreement.io.problems import BadFile, Problem
from lesion_agreement.parallel import on_all_cores

logger = logging.getLogger(__name__)

VERSION = 3  # raise it whenever the same files and settings would give other rows
KEY = "S32"
Keys = NDArray[np.bytes_]
Make = Callable[[int], "Record"]  # from a position among the keys

_MOST_OPEN_SHARDS = 64
_FIRST_SHARD_SECONDS = 2.0
_ATTEMPTS = 5  # the cache may be deleted during a build
_MAPS: WeakValueDictionary[Path, mmap.mmap] = WeakValueDictionary()  # each holds a file open, so share them
_TRAILER = 16
_MOST_MAPPED_BYTES = 2**30
_bytes_read = 0


class Record(NamedTuple):
    facts: tuple  # a line of the index, the key first
    row: bytes = b""


class Shard(NamedTuple):
    path: Path
    entries: NDArray[np.void]

    def rows(self, row_bytes: int) -> NDArray[np.uint8]:
        """[n, row_bytes], memory-mapped. It stays readable if the file is deleted."""
        mapped = _MAPS.get(self.path)
        if mapped is None:
            with self.path.open("rb") as file:
                mapped = _MAPS[self.path] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, np.uint8, len(self.entries) * row_bytes).reshape(-1, row_bytes)


def _counted(row: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pages that were read count as this process's memory until it lets go of them. They stay readable."""
    global _bytes_read
    _bytes_read += row.nbytes
    if _bytes_read > _MOST_MAPPED_BYTES and hasattr(mmap, "MADV_DONTNEED"):  # not on Windows
        _bytes_read = 0
        for reference in _MAPS.valuerefs():
            if (mapped := reference()) is not None:
                mapped.madvise(mmap.MADV_DONTNEED)
    return row


def _write_shard(folder: Path, records: Iterable[Record], entry_type: np.dtype) -> None:
    """Plain writes, because a full disk under a memory map is a crash and not an error."""
    path = folder / f"{time.time_ns():020d}-{uuid4().hex[:8]}.shard"
    with replacing(path) as partial, partial.open("wb") as file:
        entries = []
        for record in records:
            file.write(record.row)
            entries.append(record.facts)
        index = np.array(entries, entry_type).tobytes()
        file.write(index + _seal(index))


def _read_shards(folder: Path, entry_type: np.dtype, row_bytes: int) -> list[Shard]:
    """The whole shards in a folder, oldest first."""
    shards = []
    for path in sorted(folder.glob("*.shard")):
        try:
            with path.open("rb") as file:
                count = max(0, file.seek(0, 2) - _TRAILER) // (row_bytes + entry_type.itemsize)
                file.seek(count * row_bytes)
                index = file.read(count * entry_type.itemsize)
                if file.read() == _seal(index):
                    shards.append(Shard(path, np.frombuffer(index, entry_type)))
        except OSError:  # deleted meanwhile, or another user's: its rows are made again
            continue
    return shards


def _seal(index: bytes) -> bytes:
    return sha256(index).digest()[:_TRAILER]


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
        return _counted(self.blocks[block][line])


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
        shards = _read_shards(self._folder, self._entry_type, self.row_bytes)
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
            _write_shard(self._folder, copies, self._entry_type)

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
                _write_shard(self._folder, _until(deadline, first, records), self._entry_type)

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
