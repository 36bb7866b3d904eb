"""The cache's files. A shard is its rows and then their index, and never changes once it has its name."""

import mmap
import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.io.atomic import replacing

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


def counted(row: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pages that were read count as this process's memory until it lets go of them. They stay readable."""
    global _bytes_read
    _bytes_read += row.nbytes
    if _bytes_read > _MOST_MAPPED_BYTES and hasattr(mmap, "MADV_DONTNEED"):  # not on Windows
        _bytes_read = 0
        for reference in _MAPS.valuerefs():
            if (mapped := reference()) is not None:
                mapped.madvise(mmap.MADV_DONTNEED)
    return row


def write_shard(folder: Path, records: Iterable[Record], entry_type: np.dtype) -> None:
    """Plain writes, because a full disk under a memory map is a crash and not an error."""
    path = folder / f"{time.time_ns():020d}-{uuid4().hex[:8]}.shard"
    with replacing(path) as partial, partial.open("wb") as file:
        entries = []
        for record in records:
            file.write(record.row)
            entries.append(record.facts)
        index = np.array(entries, entry_type).tobytes()
        file.write(index + _seal(index))


def read_shards(folder: Path, entry_type: np.dtype, row_bytes: int) -> list[Shard]:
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
