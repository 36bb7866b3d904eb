"""The one vocabulary of column names, and the role of each of a table's columns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from lesion_agreement.data.diagnoses import CHALLENGE_CLASSES
from lesion_agreement.data.discovery.listing import PICTURE_EXTENSIONS, split_extension
from lesion_agreement.data.discovery.names import ATTRIBUTES, SUPERPIXELS, split_in
from lesion_agreement.data.discovery.search import Search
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
        "label",
        "labels",
        "class",
        "class_name",
        "dx",
        "diagnosis",
        "diagnostic",
        "category",
        "target",
    ),
    **{name: (name, f"attribute_{name}") for name in FILE_ROLES},
    **{name: (name,) for name in ("synthetic", "source_id", "mask_part", "mask_shapes", "mask_frame")},
}
# Those that can name an image. A column `id` or `name` may as well number the rows or name a person.
NAME_COLUMNS = (*VOCABULARY["id"][:-2], *VOCABULARY["image"], *VOCABULARY["id"][-2:])
KNOWN_COLUMNS = frozenset({*(name for names in VOCABULARY.values() for name in names), *ISIC_LEVELS, *CODES})
UNKNOWN_CELLS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"})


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
        if not roles["mask"]:  # `image,label`, as MONAI and nnU-Net name the mask
            roles["mask"] = [name for name in roles["label"] if columns.holds_paths(name)][:1]
            roles["label"] = [name for name in roles["label"] if name not in roles["mask"]]
        for role in FILE_ROLES:  # PH2 and the Atlas grade the attributes in such columns
            roles[role] = [
                name for name in roles[role] if columns.holds_paths(name) or not columns.values(name)
            ]
        taken = {name for names in roles.values() for name in names}
        if not roles["split"]:
            roles["split"] = [
                name for name in present if name not in taken - {"group"} and columns._splits(name)
            ]
            roles["group"] = [name for name in roles["group"] if name not in roles["split"]]
        columns.others.extend(name for name in present if name not in taken and name not in roles["split"])
        return columns

    @property
    def path(self) -> Path:
        return self.table.path

    def first(self, role: str) -> str:
        return next(iter(self.roles[role]), "")

    def cell(self, line: int, role: str) -> str:
        return unescape_cell(self.table.rows[line].get(self.first(role), ""))

    def values(self, column: str) -> set[str]:
        return known_values({cells[column] for cells in self.table.rows.values()})

    def holds_paths(self, column: str) -> bool:
        filled = (cells[column] for cells in self.table.rows.values() if cells[column])
        return is_picture(next(filled, ""))

    def spelled(self, columns: Iterable[str]) -> list[str]:
        return [self.table.spellings[name] for name in columns]

    def _splits(self, column: str) -> bool:
        """Whether its values are train, val and test, whatever it is called."""
        filled = (
            cells[column] for cells in self.table.rows.values() if cells[column].lower() not in UNKNOWN_CELLS
        )
        found = set()
        for value in filled:
            if len(value) > len("validation set") or not (split := split_in(value)):
                return False
            found.add(split)
        return len(found) > 1


def known_values(cells: Collection[str]) -> set[str]:
    return {cell for cell in cells if cell.lower() not in UNKNOWN_CELLS}


def is_picture(cell: str) -> bool:
    return split_extension(cell)[1] in PICTURE_EXTENSIONS
