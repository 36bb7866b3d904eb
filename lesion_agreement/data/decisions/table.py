"""`decisions.csv`: its columns, how it names masks and their contents, and its reader."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError, refuse_newer, some_of
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import read_rows

FILE_NAME = "decisions.csv"
FORMAT_VERSION = 2  # since 2, `image_id` may be a code
REQUIRED_COLUMNS = ("image_id", "mask", "decision")
COLUMNS = (*REQUIRED_COLUMNS, "note", "reviewer", "mask_digest", "format_version")
CHOICES = ("keep", "drop", "redo")
DIGEST = re.compile(r"m[0-9a-f]{12}")


class Decision(NamedTuple):
    """A row of the table."""

    image_id: str
    mask: str  # "": the whole image
    decision: str  # one of CHOICES
    note: str
    reviewer: str
    mask_digest: str  # "": whatever the content is
    path: Path
    line: int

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


def mask_digests(dataset: Dataset) -> pd.Series:
    """Short names of the masks' contents."""
    return short_digests(dataset.masks["digest"])


def short_digests(digests: pd.Series) -> pd.Series:
    """Twelve digits after a letter, which keeps a spreadsheet from taking them for a number."""
    return "m" + digests.astype(str).str[:12]


def image_digests(dataset: Dataset) -> pd.Series:
    """For each row of `images`, its masks' digests with spaces between them."""
    digests = mask_digests(dataset).tolist()
    joined = [" ".join(sorted(digests[row] for row in span)) for span in dataset.mask_spans()]
    return pd.Series(joined, dataset.images.index, dtype=str)


def read_decisions(paths: Iterable[Path]) -> list[Decision]:
    """The rows of these tables, in order. A row with an empty `decision` is not decided yet, and left out."""
    return [each for path in dict.fromkeys(map(Path.expanduser, paths)) for each in _read(path)]


def _read(path: Path) -> Iterator[Decision]:
    table = read_rows(path, COLUMNS)
    if lacking := [name for name in REQUIRED_COLUMNS if name not in table.columns]:
        raise UserError(
            f"{path} has no column {' or '.join(lacking)}; it has {some_of(table.columns, 12)}. Decisions "
            f"need image_id, mask (empty for the whole image) and decision ({', '.join(CHOICES)})."
        )
    for line, row in table.rows.items():
        image_id, mask, choice, note, reviewer, digest, version = (
            unescape_cell(row.get(name, "")) for name in COLUMNS
        )
        if number := re.match(r"\d+", version):
            refuse_newer(path, int(number[0]), FORMAT_VERSION)
        if not choice:
            continue
        if choice.lower() not in CHOICES:
            raise UserError(f"{path}, line {line}: decision is {choice!r}. Write {', '.join(CHOICES)}.")
        if not image_id:
            raise UserError(f"{path}, line {line}: image_id is empty. Name the image on every row.")
        if not all(map(DIGEST.fullmatch, digest.lower().split())):
            raise UserError(f"{path}, line {line}: mask_digest is {digest!r}. Restore it, or leave it empty.")
        yield Decision(image_id, mask, choice.lower(), note, reviewer, digest.lower(), path, line)
