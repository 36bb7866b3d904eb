"""A row of the manifest while it is put together: an image and one of its masks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.diagnoses import Diagnosis
from lesion_agreement.ingest.listing import File, id_of
from lesion_agreement.ingest.names import Folders, Link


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
    origin: str = ""  # one of ORIGINS, where it is known
    split: str = ""
    synthetic: str = ""
    root: str = ""  # of the image, or else of the mask
    mask_root: str = ""
    parts: tuple[str, ...] = ()  # further files of the same mask
    links: tuple[Link, ...] = ()
    source_id: str = ""  # of the image that a generator made this one from
    diagnoses: tuple[Diagnosis, ...] = ()
    files: tuple[tuple[str, str], ...] = ()  # such as ("streaks", path) and ("superpixels", path)
    metadata: Mapping[str, str] | None = None  # the tables' other columns, and an export's other fields
    folders: Folders = ()  # of the image, or else of the mask
    place: Folders = ()  # where the mask is filed, which may name its annotator or its split
    layout: str = ""  # what was recognised, for the log
    is_split_stated: bool = False  # by a column, a list or a pattern, so that no folder's name counts

    @classmethod
    def of_image(cls, file: File) -> "Row":
        return cls(id_of(file.path), file.path, root=file.root, folders=file.folders)

    @property
    def key(self) -> str:
        """Equal for the rows of one image, also before ids are made unique."""
        return self.image or self.image_id


def by_image(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.key)


def by_root(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.root)
