"""Digests of files' contents. A file is read again only when the file system says that it changed."""

import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISREG
from uuid import uuid4

from lesion_agreement.data.cache.store import KEY, Record, Store, key_of
from lesion_agreement.io.problems import Problem, cannot_open

# Some file systems count time in steps of two seconds, within which a second write leaves no trace.
_SETTLED_SECONDS = 2.0


def file_digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise cannot_open(path, error) from error


def file_digests(paths: Iterable[str], cache_dir: Path) -> tuple[dict[str, str], list[Problem]]:
    """The digest of each file that can be read, and the problems of the others."""
    problems, signatures, now = [], {}, time.time()
    for path in dict.fromkeys(paths):
        try:
            stat = os.stat(path)  # noqa: PTH116 (building a Path costs as much as the call)
        except OSError as error:
            problems.append(cannot_open(path, error).problem)
            continue
        if not S_ISREG(stat.st_mode):
            problems.append(Problem(path, "is not a file"))
            continue
        is_recent = min(abs(now - stat.st_ctime), abs(now - stat.st_mtime)) < _SETTLED_SECONDS
        signature = key_of(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        signatures[path] = uuid4().hex if is_recent else signature  # which no later look-up finds

    files, keys = list(signatures), list(signatures.values())
    store = Store(cache_dir, "files", (("digest", KEY),))
    found = store.fetch(keys, lambda at: Record((file_digest(files[at]),)), "Checking files")
    digests = zip(files, found.facts["digest"].astype(str).tolist(), strict=True)
    return {path: digest for path, digest in digests if digest}, [*problems, *found.problems.values()]
