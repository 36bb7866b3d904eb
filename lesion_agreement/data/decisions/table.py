"""`decisions.csv`: its columns, how it names masks and their contents, and its reader."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import NamedTuple

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.outlines import OUTLINE
from lesion_agreement.errors import UserError, refuse_newer
from lesion_agreement.grouping import grouped
from lesion_agreement.io.tables import plain, read_table

FILE_NAME = "decisions.csv"
FORMAT_VERSION = 2  # since 2, `image_id` may be a code, and a row may have a date and an outline
REQUIRED_COLUMNS = ("image_id", "mask", "decision")
LONGEST_CELL = 30_000  # a spreadsheet holds 32,767 characters; the rest goes into `outline_2` and so on
DATE = r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-]\d\d:?\d\d))?"  # any other counts as none
# What a cell must look like, in lower case for `decision` and `mask_digest`. The page checks the same.
CELLS = {
    "image_id": (r"[^\0]+", "Name the image on every row."),
    "decision": ("keep|drop|redo|draw|", "Write keep, drop or redo."),
    "mask_digest": (r"(m[0-9a-f]{12}\s*)*", "Restore it, or leave it empty."),
}
CELLS_OF_A_DRAWING = {
    "origin": ("drawn|corrected_draft|accepted_draft", "Restore it from the file that the page saved."),
    "outline": (OUTLINE.pattern, "It was cut short or changed. Restore it from the page's own file."),
}


class Decision(NamedTuple):
    """A row of the table: what one reviewer made of one mask, or of a whole image."""

    image_id: str
    mask: str  # "": the whole image
    decision: str  # keep, drop, redo, or draw, which is a redo that brings its own correction
    note: str = ""
    reviewer: str = ""
    mask_digest: str = ""  # "": whatever the content is; for a drawing of a whole image, it had no mask
    date: str = ""  # in UTC, as 2027-01-31T09:30:00.000Z
    overrules: str = ""  # the `stamp` of each row against which this one settles a conflict
    draft: str = ""  # the name of the draft that the page showed
    origin: str = ""  # of the outline
    outline: str = ""  # as `outlines.trace` writes it
    path: Path = Path()
    line: int = 0

    @property
    def stamp(self) -> str:
        return f"{self.decision}@{self.date}"

    @property
    def digests(self) -> set[str]:
        """Of the masks that the reviewer saw. Empty in a typed row."""
        return set(self.mask_digest.split())

    @property
    def drops_the_image(self) -> bool:
        return not self.mask and self.decision == "drop"

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}" + (f" ({self.reviewer})" if self.reviewer else "")


COLUMNS = (*Decision._fields[:-2], "format_version")


def mask_names(dataset: Dataset) -> pd.Series:
    """For each row of `masks`, a name that no other mask of its image has: its path from the data's folder.

    Masks that share a file, as in an annotation tool's export, are told apart after a `#`.
    """
    top = top_folder(dataset)

    def from_top(path: str) -> str:  # a correction may lie anywhere
        return path.removeprefix(top).replace(os.sep, "/") if path.startswith(top) else short_path(path)

    masks = dataset.masks.assign(name=dataset.masks["path"].map(from_top))
    numbers = (masks.groupby("image_id").cumcount() + 1).astype(str)
    for ending in (masks["annotator"], numbers):
        shared = masks.duplicated(["image_id", "name"], keep=False) & (ending != "")
        masks.loc[shared, "name"] += "#" + ending[shared]
    return masks["name"]


def top_folder(dataset: Dataset) -> str:
    """What the paths of all its files start with, whatever the filters leave."""
    files = {*dataset.manifest["image"], *dataset.manifest["mask"]} - {""}
    try:
        return os.path.commonpath(files).rstrip(os.sep) + os.sep
    except ValueError:  # on different drives
        return ""


def short_path(path: str) -> str:
    """The file's name with its folder's."""
    return "/".join(PurePath(path).parts[-2:])


def short_digest(digest: str) -> str:
    """A `mask_digest`: twelve digits after a letter, so that no spreadsheet takes them for a number."""
    return f"m{digest[:12]}"


def read_decisions(paths: Iterable[Path]) -> list[Decision]:
    """The decided rows of these tables. A reviewer's later row replaces or withdraws their earlier one."""
    rows = [each for path in dict.fromkeys(map(Path.expanduser, paths)) for each in _read(path)]
    versions = grouped(rows, lambda row: (plain(row.image_id), row.mask, row.mask_digest, row.reviewer))
    current = {row for own in versions.values() for row in latest(own)}
    return [row for row in rows if row.decision and row in current]


def latest(rows: Sequence[Decision]) -> list[Decision]:
    """Of one reviewer's rows on one thing, the last, and any whose place in time is unknown."""
    last = max((row.date for row in rows), default="")
    return [row for row in rows if row.date in ("", last) or not row.reviewer]


def _in_utc(date: str) -> str:
    """A time as the page writes it, so that times compare as text. A day stays as it is."""
    try:
        time = datetime.fromisoformat(date if re.fullmatch(DATE, date) else "")
    except ValueError:
        return ""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z" if time.tzinfo else date


def _read(path: Path) -> Iterator[Decision]:
    table = read_table(path, COLUMNS, REQUIRED_COLUMNS)
    outlines = [name for name in table.columns if re.fullmatch(r"outline(_\d+)?", name)]
    for line, row in zip(table.index, table.to_dict("records"), strict=True):
        cells = {name: row.get(name, "") for name in COLUMNS}
        if number := re.match(r"\d+", cells.pop("format_version")):
            refuse_newer(path, int(number[0]), FORMAT_VERSION)
        cells |= {name: cells[name].lower() for name in ("decision", "mask_digest")}
        cells["date"] = _in_utc(cells["date"])
        cells["reviewer"] = unicodedata.normalize("NFC", cells["reviewer"])
        if not (cells["decision"] or (cells["image_id"] and (cells["note"] or cells["date"]))):
            continue
        is_drawing = cells["decision"] == "draw"
        cells["outline"] = " ".join(row[name] for name in outlines if is_drawing).strip()
        for name, (pattern, way_out) in (CELLS | (CELLS_OF_A_DRAWING if is_drawing else {})).items():
            if not re.fullmatch(pattern, cell := cells[name]):
                raise UserError(
                    f"{path}, line {line}: {name} is {repr(cell[:40]) if cell else 'empty'}. {way_out}"
                )
        yield Decision(**cells, path=path, line=line)
