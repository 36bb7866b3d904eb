"""The `data.*` keys that say where the files are, and what their names and columns mean."""

from pathlib import Path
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
