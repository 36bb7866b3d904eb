"""The one vocabulary of column names, and the role of each of a table's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lesion_agreement.errors import some_of
from lesion_agreement.ingest.diagnoses import CHALLENGE_CLASSES
from lesion_agreement.ingest.listing import PICTURE_EXTENSIONS, split_extension
from lesion_agreement.ingest.names import ATTRIBUTES, SUPERPIXELS, UNKNOWN, split_in
from lesion_agreement.ingest.search import Search
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import Table, bare_name

_NUMBERS = ("_id", "", "_no", "_nr", "_num", "_number", "_code")
ISIC_LEVELS = tuple(f"diagnosis_{level}" for level in (5, 4, 3, 2, 1))
CODES = tuple(code.lower() for code in CHALLENGE_CLASSES)
FILE_ROLES = (*ATTRIBUTES, SUPERPIXELS)
# Within a role, the first name that is present is used.
VOCABULARY = {
    "id": ("image_id", "isic_id", "image_name", "img_id", "img_name", "name", "id"),
    "image": (
        *("image", "image_path", "image_file", "images", "img", "img_path", "img_filename", "image_filename"),
        *("file_name", "derm", "path", "file_path", "file"),
    ),
    "mask": ("mask", "mask_path", "mask_file", "masks", "mask_filename", "seg_filename", "seg_path"),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "reader", "observer"),
    "tool": ("tool",),
    "skill": ("skill", "skill_level"),
    "patient": tuple(who + end for who in ("patient", "subject", "participant") for end in _NUMBERS),
    "lesion": tuple(f"lesion{end}" for end in _NUMBERS),
    "group": ("group", "group_id"),
    "split": ("split",),
    "label": (
        *("label", "labels", "class", "class_name", "dx", "diagnosis", "diagnostic", "category", "target"),
    ),
    **{name: (name, f"attribute_{name}") for name in FILE_ROLES},
    **{name: (name,) for name in ("synthetic", "source_id", "mask_part", "mask_shapes", "mask_frame")},
}
# Those that can name an image. A column `id` or `name` may as well number the rows or name a person.
NAME_COLUMNS = (*VOCABULARY["id"][:-2], *VOCABULARY["image"], *VOCABULARY["id"][-2:])
KNOWN_COLUMNS = frozenset({*(name for names in VOCABULARY.values() for name in names), *ISIC_LEVELS, *CODES})


@dataclass(frozen=True)
class Columns:
    """A table's columns by role. `data.columns` goes before the vocabulary, and `data.ignore` before both."""

    table: Table
    roles: dict[str, list[str]]
    stated: frozenset[str]  # the roles that data.columns gave
    others: list[str]

    @classmethod
    def of(cls, table: Table, search: Search) -> "Columns":
        present = [
            name
            for name in table.columns
            if not (search.ignores(name) or search.ignores(table.spellings[name]))
        ]
        by_bare_name = {bare_name(name): name for name in present}
        roles = {
            role: found
            for role, names in search.settings.columns
            if (found := [by_bare_name[key] for key in map(bare_name, names) if key in by_bare_name])
        }
        stated, taken = frozenset(roles), {name for names in roles.values() for name in names}
        for role, names in VOCABULARY.items():
            overruled = role in ("patient", "lesion") and "group" in stated
            roles.setdefault(
                role, [name for name in names if name in present and name not in taken and not overruled]
            )
        columns = cls(table, roles, stated, [])
        columns._revise_by_cells(present)
        return columns

    def _revise_by_cells(self, present: list[str]) -> None:
        roles = self.roles
        if not roles["mask"]:  # `image,label`, as MONAI and nnU-Net name the mask
            roles["mask"] = [name for name in roles["label"] if self.holds_paths(name)][:1]
            roles["label"] = [name for name in roles["label"] if name not in roles["mask"]]
        for role in FILE_ROLES:  # PH2 and the Atlas grade the attributes in such columns
            roles[role] = [name for name in roles[role] if self.holds_paths(name) or not self.values(name)]
        taken = set(self.with_roles(*roles))
        if not roles["split"]:
            roles["split"] = [
                name for name in present if name not in taken - {"group"} and self._splits(name)
            ]
            roles["group"] = [name for name in roles["group"] if name not in roles["split"]]
        self.others.extend(name for name in present if name not in taken and name not in roles["split"])

    @property
    def path(self) -> Path:
        return self.table.path

    @cached_property
    def folder(self) -> str:
        return str(self.path.parent)

    @cached_property
    def named_split(self) -> str:
        return split_in(self.path.stem)

    @property
    def is_split_list(self) -> bool:
        return len(self.table.columns) == 1 and bool(self.named_split)

    @property
    def bears(self) -> bool:
        """Whether it bears on the truth, the groups or the split."""
        return bool(self.with_roles("patient", "lesion", "split", "label"))

    @property
    def name_columns(self) -> list[str]:
        """Those that may name the images, the likeliest first."""
        if "id" in self.stated:
            return self.roles["id"]
        found = self.with_roles("id", "image")
        return sorted(found, key=lambda name: NAME_COLUMNS.index(name) if name in NAME_COLUMNS else -1)

    def with_roles(self, *roles: str) -> list[str]:
        return [name for role in roles for name in self.roles[role]]

    def describe(self) -> str:
        return some_of(self.spelled(self.table.columns), 20)

    def first(self, role: str) -> str:
        return next(iter(self.roles[role]), "")

    def cell(self, line: int, role: str) -> str:
        return unescape_cell(self.table.rows[line].get(self.first(role), ""))

    def values(self, column: str) -> set[str]:
        return {cells[column] for cells in self.table.rows.values() if cells[column].lower() not in UNKNOWN}

    def holds_paths(self, column: str) -> bool:
        filled = (cells[column] for cells in self.table.rows.values() if cells[column])
        return is_picture(next(filled, ""))

    def spelled(self, columns: Iterable[str]) -> list[str]:
        return [self.table.spellings[name] for name in columns]

    def _splits(self, column: str) -> bool:
        """Whether its values are train, val and test, whatever it is called."""
        values = self.values(column)
        are_splits = all(len(value) <= len("validation set") and split_in(value) for value in values)
        return are_splits and len(set(map(split_in, values))) > 1


def is_picture(cell: str) -> bool:
    return split_extension(cell)[1] in PICTURE_EXTENSIONS
