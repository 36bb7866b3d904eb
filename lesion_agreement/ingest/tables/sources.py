"""A table that was found, and what became of it."""

from dataclasses import dataclass, field
from enum import IntEnum

from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.tables.columns import Columns
from lesion_agreement.ingest.tables.diagnoses import Labels


class Place(IntEnum):
    """Where a table lies. Of several with labels, the first place decides."""

    GIVEN = 0
    MANIFEST = 1
    INSIDE = 2
    BESIDE = 3
    OTHER_SET = 4


@dataclass
class Source:
    columns: Columns
    place: Place
    root: str = ""  # that it lies in
    lines: dict[int, list[Row]] = field(default_factory=dict)  # the rows that each line speaks of
    labels: Labels | None = None
    id_column: str = ""

    @property
    def rows(self) -> list[Row]:
        return [row for found in self.lines.values() for row in found]

    @property
    def images(self) -> set[str]:
        return {row.key for row in self.rows}
