"""A table that was found: where it lies, the role of each column, and the images of each line."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.diagnoses import CHALLENGE_CLASSES
from lesion_agreement.ingest.listing import is_picture
from lesion_agreement.ingest.names import (
    FILE_COLUMNS,
    ID_COLUMNS,
    IMAGE_COLUMNS,
    NAME_COLUMNS,
    ORIGINS,
    UNKNOWN,
    split_in,
)
from lesion_agreement.ingest.search import Row
from lesion_agreement.ingest.settings import IngestSettings
from lesion_agreement.io.tables import Table, bare_name

_NUMBERS = ("_id", "", "_no", "_nr", "_num", "_number", "_code")
_LABELS = ("label", "labels", "class", "class_name", "dx", "diagnosis", "diagnostic", "category", "target")
ISIC_LEVELS = tuple(f"diagnosis_{level}" for level in (5, 4, 3, 2, 1))
# Within a role, the first name that is present is used.
STANDARD_COLUMNS = {
    "id": ID_COLUMNS,
    "image": IMAGE_COLUMNS,
    "mask": ("mask", "mask_path", "mask_file", "masks", "mask_filename", "seg_filename", "seg_path"),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "reader", "observer"),
    "tool": ("tool",),
    "skill": ("skill", "skill_level"),
    "patient": tuple(who + end for who in ("patient", "subject", "participant") for end in _NUMBERS),
    "lesion": tuple(f"lesion{end}" for end in _NUMBERS),
    "group": ("group", "group_id"),
    "split": ("split",),
    "label": _LABELS,
    **{name: (name, f"attribute_{name}") for name in FILE_COLUMNS},
    **{name: (name,) for name in ("synthetic", "source_id", "mask_part", "mask_shapes", "mask_frame")},
    "origin": ("origin",),
    "provenance": ("mask_people", "mask_date", "mask_sha256"),  # of `export`, and no facts about the image
}
KNOWN_COLUMNS = frozenset(
    [*(name for names in STANDARD_COLUMNS.values() for name in names), *ISIC_LEVELS]
    + [code.lower() for code in CHALLENGE_CLASSES]
)
_FLAG = re.compile(r"(?P<set>true|yes|1(?:[.,]0+)?(?:e[-+]?0+)?)|false|no|0(?:[.,]0+)?(?:e[-+]?0+)?|", re.I)


class Place(IntEnum):
    """Where a table lies. Of several that label an image, the first place decides."""

    GIVEN = 0
    MANIFEST = 1
    INSIDE = 2
    BESIDE = 3
    OTHER_SET = 4


class Source:
    """`data.columns` goes before the standard names, and `data.ignore` before both."""

    def __init__(self, table: Table, place: Place, settings: IngestSettings, root: str = "") -> None:
        self.table, self.place, self.root = table, place, root  # the root is the one that it lies in
        self.path: Path = table.path
        self.name = f"{table.path}, sheet {table.sheet}" if table.sheet else str(table.path)
        self.named_split = split_in(table.sheet) or split_in(table.path.stem)
        self.lines: dict[int, list[Row]] = {}  # the rows that each line speaks of
        self.id_column = ""

        present = [name for name, written in table.spellings.items() if not settings.ignores(name, written)]
        by_bare_name = {bare_name(name): name for name in present}
        self.roles = {
            role: found
            for role, names in settings.columns
            if (found := [by_bare_name[key] for key in map(bare_name, names) if key in by_bare_name])
        }
        self.stated, taken = set(self.roles), set(self.with_roles(*self.roles))
        for role, names in STANDARD_COLUMNS.items():
            self.roles.setdefault(role, [name for name in names if name in present and name not in taken])
        if "group" in self.stated or settings.names_no_patient:
            self.roles |= {"patient": []} | ({"group": []} if settings.names_no_patient else {})
        self._revise_by_cells(present)
        taken = set(self.with_roles(*self.roles))
        self.others = [name for name in present if name not in taken]

    def _revise_by_cells(self, present: list[str]) -> None:
        roles = self.roles
        if not roles["mask"]:  # MONAI and nnU-Net call the mask `label`
            roles["mask"] = [name for name in roles["label"] if self.holds_paths(name)][:1]
            roles["label"] = [name for name in roles["label"] if name not in roles["mask"]]
        for role in "mask", *FILE_COLUMNS:  # such a column may instead grade an attribute, or say yes or no
            roles[role] = [name for name in roles[role] if self.holds_paths(name) or not self.values(name)]
        roles["origin"] = [name for name in roles["origin"] if self.values(name) & set(ORIGINS)]  # or a place
        if not roles["split"]:
            taken = set(self.with_roles(*roles)) - {"group"}
            roles["split"] = [name for name in present if name not in taken and self._holds_splits(name)]
            roles["group"] = [name for name in roles["group"] if name not in roles["split"]]

    def _holds_splits(self, column: str) -> bool:
        values = self.values(column)
        are_splits = all(len(value) <= len("validation set") and split_in(value) for value in values)
        return are_splits and len(set(map(split_in, values))) > 1

    @property
    def name_columns(self) -> list[str]:
        """The columns that may name the images by their header, the likeliest first."""
        found = self.roles["id"] if "id" in self.stated else self.with_roles("id", "image")
        return sorted(found, key=lambda name: NAME_COLUMNS.index(name) if name in NAME_COLUMNS else -1)

    @property
    def lists_masks(self) -> bool:
        return bool(self.with_roles("mask", "mask_shapes", *FILE_COLUMNS))

    @property
    def rows(self) -> list[Row]:
        return [row for found in self.lines.values() for row in found]

    def with_roles(self, *roles: str) -> list[str]:
        return [name for role in roles for name in self.roles[role]]

    def first(self, role: str) -> str:
        return next(iter(self.roles[role]), "")

    def cell(self, line: int, role: str) -> str:
        return self.table.rows[line].get(self.first(role), "")

    def cells(self, column: str) -> dict[int, str]:
        """The filled cells of a column, by line. A column that is not there has none."""
        return {line: cells[column] for line, cells in self.table.rows.items() if cells.get(column)}

    def values(self, column: str) -> set[str]:
        return {cell for cell in {*self.cells(column).values()} if cell.lower() not in UNKNOWN}

    def holds_paths(self, column: str) -> bool:
        return is_picture(next((cells[column] for cells in self.table.rows.values() if cells[column]), ""))

    def spelled(self, columns: Iterable[str]) -> list[str]:
        return [self.table.spellings[name] for name in columns]

    def fault(self, line: int, cause: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {cause}")

    def describe(self) -> str:
        return f"{self.name} has the columns {some_of(self.spelled(self.table.columns), 20)}"


@lru_cache(maxsize=64)
def flag(cell: str) -> bool | None:
    """`1`, `1,0`, `yes` and `TRUE` are set, and an empty cell is not. Gives None for what is no flag."""
    match = _FLAG.fullmatch(cell)
    return bool(match["set"]) if match else None
