"""A table that was found, and what became of it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.data.discovery.tables.columns import Columns
from lesion_agreement.data.discovery.tables.diagnoses import Labels

Lines = Mapping[int, Sequence[Row]]  # the rows that each line of a table speaks of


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
    taken: Container[str] = ()  # the ids of another data set's own pictures
    lines: Lines = field(default_factory=dict)
    labels: Labels | None = None
    id_column: str = ""

    @property
    def rows(self) -> list[Row]:
        return [row for found in self.lines.values() for row in found]

    @property
    def images(self) -> set[str]:
        return {row.key for row in self.rows}
