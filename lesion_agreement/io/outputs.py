"""The one way into an output folder."""

import hashlib
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.atomic import once_closed, sole_writer
from lesion_agreement.io.ledger import LEDGER, Entry, read_ledger, write_ledger

log = logging.getLogger(__name__)

_STAGING, _LOCK, _REPLACED = ".outputs.new", ".outputs.lock", ".replaced"


@dataclass(frozen=True)
class Outputs:
    """One command's files in a folder, which they may share with a user's and with other commands'.

        with Outputs(folder, "audit", ["pairs.csv", "report.html"], inputs).writing() as staging:
            write_csv(pairs, staging / "pairs.csv")

    Whatever the block writes takes the place of the command's earlier files, if it ends without an error.
    """

    folder: Path
    command: str
    # The files that are known beforehand, so that a stop comes early.
    names: Sequence[str] = ()
    inputs: Collection[str | Path] = ()
    restated: Collection[str] = ()  # files that repeat an input, and are not written over that input
    only_names: bool = False  # the command's other files stay
    source: str = ""  # as in the ledger's `Entry`
    key: str = "output_dir"  # the key by which the user chooses another place

    def check(self) -> None:
        """Stop if anything is in the way. `writing` does it too: this is for before long work."""
        self._plan(self.names)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder to write in."""
        self.check()
        staging = self.folder / _STAGING
        with _locked(self.folder):
            shutil.rmtree(staging, ignore_errors=True)  # of a command that was killed
            staging.mkdir()
            try:
                yield staging
                self._put_in_place(staging)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _plan(self, names: Sequence[str]) -> tuple[dict[str, Entry], list[str], set[str]]:
        """Return the ledger, the earlier files that are to go, and the inputs that are to stay, or stop."""
        ledger = read_ledger(self.folder)
        entries = {name: entry for name, entry in ledger.items() if (self.folder / name).is_file()}
        coming = set(names)
        earlier = {name for name, entry in entries.items() if entry.command == self.command}
        concerned = coming if self.only_names else coming | earlier
        present = {name for name in concerned if os.path.lexists(self.folder / name)}
        read = set(map(_identity, self.inputs)) - {None} if present else set()
        inputs = {name for name in present if _identity(self.folder / name) in read}
        obstacles = defaultdict(list)
        spared = (inputs - coming) | (inputs & {*self.restated})
        for name in sorted(present - spared):
            if name in inputs:
                obstacles["read by this command"].append(name)
            elif name not in entries:
                obstacles[f"files that {self.command} did not write"].append(name)
            elif name not in earlier:
                obstacles[f"results of {entries[name].command}"].append(name)
            elif entries[name].digest not in (None, _digest(self.folder / name)):
                obstacles[f"changed since {self.command} wrote them"].append(name)
        for path in {self.folder / name.rpartition("/")[0] for name in coming}:
            if os.path.lexists(path) and not path.is_dir():
                obstacles["not a folder"].append(str(path))
        if obstacles:
            listing = "".join(f"\n  {cause}: {some_of(found)}" for cause, found in obstacles.items())
            raise UserError(
                f"Nothing was written, because {self.command} would replace these in {self.folder}:{listing}"
                f"\nChoose another {self.key}, or move these files elsewhere."
            )
        return entries, self._in_order(present - inputs)[::-1], inputs

    def _in_order(self, names: Collection[str]) -> list[str]:
        """The first and the last declared file come first and last, so a stop leaves nothing misleading."""
        return sorted(names, key=lambda name: (name in self.names[-1:], name not in self.names[:1], name))

    def _put_in_place(self, staging: Path) -> None:
        """Remove the old files and then move the new ones in, once all that needs room has been written."""
        new = {
            path.relative_to(staging).as_posix(): Entry(self.command, _digest(path), self.source)
            for path in staging.rglob("*")
            if path.is_file()
        }
        entries, going, inputs = self._plan([*new, *self.names])
        new = {name: entry for name, entry in new.items() if name not in inputs}
        write_ledger(staging, {name: entries[name] for name in entries.keys() - going} | new)
        write_ledger(self.folder, entries)  # a marker of unlisted files may be the first to go
        set_aside = self.folder / _REPLACED / f"{self.command}-{uuid4().hex[:8]}"
        for name in going:
            path = self.folder / name
            if entries[name].digest or (name in new and new[name].digest == _digest(path)):
                once_closed(path, Path.unlink)
            else:
                _move(path, set_aside / name)
        for name in (LEDGER, *self._in_order(new)):
            _move(staging / name, self.folder / name)
        for subfolder in {Path(name).parent for name in going} - {Path()}:
            with suppress(OSError):
                (self.folder / subfolder).rmdir()  # only if it is empty
        if set_aside.exists():
            log.warning("You may have edited the files of an earlier release. They are now in %s.", set_aside)
        if going:
            log.info("Replaced the files of an earlier %s in %s.", self.command, self.folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Admit one writer at a time. Then remove the lock, and a new folder that has stayed empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    with sole_writer(folder / _LOCK):
        try:
            for leftover in folder.glob(f".{LEDGER}.*.partial"):
                leftover.unlink()
            yield
        finally:
            with suppress(OSError):
                (folder / _LOCK).unlink()
                for path in new:
                    path.rmdir()  # only if it is empty


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)  # a subfolder may be a link to another disk


def _identity(path: str | Path) -> tuple[int, int] | None:
    """Return what is the same for every path and link that leads to one file."""
    try:
        status = os.stat(os.path.expanduser(path))  # noqa: PTH111, PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
