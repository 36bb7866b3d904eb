"""The record, in an output folder, of which command wrote each file."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import yaml

from lesion_agreement.errors import if_damaged, refuse_newer
from lesion_agreement.io.atomic import write_bytes

FORMAT_VERSION = 1
LEDGER = ".outputs.json"
_PREDICTION_LEDGER = ".predicted.jsonl"  # of release 0.2.0


class Entry(NamedTuple):
    command: str
    digest: str | None = None  # the first 16 digits of its SHA-256; None if it was never recorded
    source: str = ""  # what it was made from, where a folder gathers the results of several commands


class _Unlisted(NamedTuple):
    """A row of `unlisted.yaml`."""

    command: str
    marker: str
    text: str = ""
    files: str = ""
    figures: str = ""
    tables: str = ""

    def is_marked_by(self, path: Path) -> bool:
        return not self.text or (path.is_file() and self.text.encode() in path.read_bytes()[:1024])

    def patterns(self) -> list[str]:
        report = [f"figures/{name}.{kind}" for name in self.figures.split() for kind in ("png", "pdf")]
        report += [f"tables/{name}.{kind}" for name in self.tables.split() for kind in ("csv", "tex")]
        return [*self.files.split(), *report, *(["report.html"] if report else [])]


_ROWS = yaml.safe_load(Path(__file__).with_name("unlisted.yaml").read_bytes())
_OF_EARLIER_RELEASES = [_Unlisted(**row) for row in _ROWS["earlier_releases"]]
_NEVER_LISTED = [_Unlisted(**row) for row in _ROWS["never_listed"]]
# A folder that has none of these names holds nothing of ours, unless it is a subfolder of one that has.
MARKERS = {row.marker.partition("/")[0] for row in _OF_EARLIER_RELEASES + _NEVER_LISTED}
MARKERS |= {LEDGER, _PREDICTION_LEDGER}


def read_ledger(folder: Path) -> dict[str, Entry]:
    """Return a folder's results by their paths from it, also those of the releases that kept no ledger."""
    listed = _listed(folder)
    commands = {entry.command for entry in listed.values()}
    return _find(folder, (each for each in _OF_EARLIER_RELEASES if each.command not in commands)) | listed


def write_ledger(folder: Path, entries: Mapping[str, Entry]) -> None:
    stored = {"format_version": FORMAT_VERSION, "files": dict(sorted(entries.items()))}
    write_bytes(folder / LEDGER, json.dumps(stored).encode())
    (folder / _PREDICTION_LEDGER).unlink(missing_ok=True)


def writers(folder: str) -> dict[str, str]:
    """Return the command behind each of our files in or below `folder`, listed or not, by its path."""
    entries = _find(Path(folder), _NEVER_LISTED) | read_ledger(Path(folder))
    return {os.path.join(folder, *name.split("/")): entries[name].command for name in entries}  # noqa: PTH118


def predictions_in(folder: Path) -> set[str]:
    """Return the files that `predict` wrote. Unlike `writers`, this lists no folder."""
    return {name for name, entry in _listed(folder).items() if entry.command == "predict"}


def _find(folder: Path, kinds: Iterable[_Unlisted]) -> dict[str, Entry]:
    return {
        path.relative_to(folder).as_posix(): Entry(kind.command)
        for kind in kinds
        if any(map(kind.is_marked_by, folder.glob(kind.marker)))
        for pattern in kind.patterns()
        for path in folder.glob(pattern)
    }


def _listed(folder: Path) -> dict[str, Entry]:
    damaged = (
        "is damaged, so nothing tells your files in that folder from results. Restore it, or move the "
        "folder out of the data and choose another output_dir."
    )
    if (path := folder / LEDGER).is_file():
        with if_damaged(f"{path} {damaged}"):
            stored = json.loads(path.read_bytes())
            refuse_newer(path, stored["format_version"], FORMAT_VERSION)
            return {name: Entry(*entry) for name, entry in stored["files"].items()}
    if (path := folder / _PREDICTION_LEDGER).is_file():
        with if_damaged(f"{path} {damaged}"):
            lines = path.read_bytes().split(b"\n")[:-1]  # a full disk cut the last
            return {name: Entry("predict", digest, model) for name, digest, model in map(json.loads, lines)}
    return {}
