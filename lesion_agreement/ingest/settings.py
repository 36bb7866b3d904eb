"""The `data.*` keys that say where the files are, and what their names and columns mean."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from lesion_agreement.settings import Settings, as_list

Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(as_list)]

# What a task reads beside the images: lesion masks, diagnoses, attribute masks, or (maps) all that there is.
Need = Literal["masks", "labels", "attributes", "maps"]


class ColumnNames(Settings):
    """`data.columns`: a table's own names for the columns of these roles."""

    id: Names = ()
    image: Names = ()
    mask: Names = ()
    label: Names = ()
    group: Names = ()
    split: Names = ()
    annotator: Names = ()


class IngestSettings(Settings):
    root: Paths = ()  # none: the generated demo lesions
    images: Names = ()  # patterns; none: the built-in layouts
    masks: Names = ()
    columns: ColumnNames = ColumnNames()
    ignore: Names = ()
    unrelated: Names = ()
    label: Names = ()
    classes: Names = ()  # none: the challenge's seven, or those that the labels name
