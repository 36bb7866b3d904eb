"""The `data.*` keys that say where the files are, and what their names and columns mean."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import BeforeValidator

from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from

Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(as_list)]

# What a task reads beside the images: lesion masks, diagnoses, attribute masks, or (maps) all that there is.
Need = Literal["masks", "labels", "attributes", "maps"]


@defaults_from("keys/files", "data", "columns")
class ColumnNames(Settings):
    """`data.columns`: a table's own names for the columns of these roles."""

    id: Names = FROM_CONF
    image: Names = FROM_CONF
    mask: Names = FROM_CONF
    label: Names = FROM_CONF
    group: Names = FROM_CONF
    split: Names = FROM_CONF
    annotator: Names = FROM_CONF


@defaults_from("keys/files", "data")
class IngestSettings(Settings):
    root: Paths = FROM_CONF  # none: the generated demo lesions
    images: Names = FROM_CONF  # patterns; none: the built-in layouts
    masks: Names = FROM_CONF
    columns: ColumnNames = ColumnNames()
    ignore: Names = FROM_CONF
    unrelated: Names = FROM_CONF
    label: Names = FROM_CONF
    classes: Names = FROM_CONF  # none: the challenge's seven, or those that the labels name

    @property
    def names_no_patient(self) -> bool:
        return [name.lower() for name in self.columns.group] == ["none"]

    def ignores(self, *paths_or_columns: str) -> bool:
        return any(_is_among(text, self.ignore) for text in paths_or_columns)

    def is_unrelated(self, root: str) -> bool:
        return _is_among(root, self.unrelated)


def _is_among(text: str, names: tuple[str, ...]) -> bool:
    """Whether one of the names is the text or the end of its path. `*` stands for any part of a name."""
    ends = (name.lower().replace("\\", "/").replace("[", "[[]") for name in names)
    return any(PurePosixPath(text.lower().replace("\\", "/")).match(end) for end in ends if end.strip("./"))
