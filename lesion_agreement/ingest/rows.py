"""A row of the manifest: an image and one of its masks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lesion_agreement.grouping import grouped

Link = tuple[str, str]  # such as ("lesion", "HAM_01"); images that share one are one case


class Diagnosis(NamedTuple):
    names: tuple[str, ...]  # as written, from the most specific to the widest
    source: str
    public: bool  # from a public data set whose diagnoses are read as the seven classes


@dataclass(slots=True)
class Row:
    image_id: str
    image: str = ""
    mask: str = ""
    region: str = ""
    frame: str = ""
    annotator: str = ""
    tool: str = ""
    skill: str = ""
    group: str = ""
    split: str = ""
    synthetic: str = ""
    root: str = ""
    layout: str = ""  # what was recognised, for the log
    parts: tuple[str, ...] = ()  # further files of the same mask
    folders: tuple[str, ...] = ()  # of the image, from the root down
    stated: frozenset[str] = frozenset()  # what a manifest or a pattern settles, so that names say nothing
    links: tuple[Link, ...] = ()
    name_links: tuple[Link, ...] = ()  # from the names of folders and files
    source_id: str = ""  # of the image that a generator made this one from
    diagnoses: tuple[Diagnosis, ...] = ()
    files: tuple[tuple[str, str], ...] = ()  # such as ("streaks", path) and ("superpixels", path)
    metadata: Mapping[str, str] | None = None  # the tables' other columns

    @property
    def key(self) -> str:
        """Equal for the rows of one image, also before ids are made unique."""
        return self.image or self.image_id


def by_image(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.key)


def by_root(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.root)
