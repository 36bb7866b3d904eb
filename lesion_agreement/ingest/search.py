"""The state of one search for data: the rows that it puts together, and what it leaves out or open."""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.diagnoses import Diagnosis
from lesion_agreement.ingest.listing import File, id_of
from lesion_agreement.ingest.names import Folders, Link
from lesion_agreement.ingest.patterns import Pattern
from lesion_agreement.ingest.questions import Keys, Questions
from lesion_agreement.ingest.settings import IngestSettings, Need
from lesion_agreement.io.ledger import predictions_in

logger = logging.getLogger(__name__)

HOW_TO_WRITE = """\
A manifest describes any layout. Write a CSV file with a row per mask, and give it as data.root:
  image,mask,annotator
  photos/a.jpg,alice/a.png,alice
  photos/a.jpg,bob/a.png,bob
Paths are relative to the file. The columns id, annotator, tool, skill, group and split are optional."""


@dataclass(slots=True)
class TextColumns:
    """The manifest's columns of text, in which "" is unknown."""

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


@dataclass(slots=True)
class Row(TextColumns):
    mask_root: str = ""
    parts: tuple[str, ...] = ()  # further files of the same mask
    links: tuple[Link, ...] = ()
    source_id: str = ""  # of the image that a generator made this one from
    diagnoses: tuple[Diagnosis, ...] = ()
    files: tuple[tuple[str, str], ...] = ()  # such as ("streaks", path) and ("superpixels", path)
    metadata: dict[str, str] = field(default_factory=dict)  # tables' other columns, or an export's fields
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


class Search:
    """The state that all steps of a search share. Without `need_images`, the truth alone will do."""

    def __init__(self, settings: IngestSettings, need: Need, need_images: bool = True) -> None:
        self.settings, self.need, self.need_images = settings, need, need_images
        self.needs_masks = need in ("masks", "maps")
        self.needs_labels = need in ("labels", "maps")
        self.needs_attributes = need in ("attributes", "maps")
        self.images = [Pattern(text, "data.images") for text in settings.images]
        self.masks = [Pattern(text, "data.masks") for text in settings.masks]
        self.is_main = True  # false for a test set or data.extra, which may lack the columns of data.root
        self.passed_over: Counter[str] = Counter()
        self.other_ids: set[str] = set()  # of the pictures of the command's other data sets, by `match_key`
        self.questions = Questions()  # on the truth, which stop every command
        self.split_questions = Questions()  # which stop only a command that trains or tests
        # What a table leaves open may be the labels themselves.
        self.table_questions = self.questions if need == "labels" else self.split_questions
        self._predictions_in = cache(lambda folder: predictions_in(Path(folder)))

    def is_predicted(self, mask: str) -> bool:
        """Whether `predict` wrote a file."""
        folder, _, name = mask.rpartition(os.sep)
        return bool(name) and name in self._predictions_in(folder)

    def has_truth(self, row: Row) -> bool:
        """Whether a row has what the task learns from. Otherwise its image is unlabelled."""
        return bool(row.mask if self.needs_masks else row.diagnoses or row.files)

    def ignoring(self, names: Iterable[str]) -> Keys:
        return {"ignore": [*self.settings.ignore, *names]}

    def passing_over(self, file: Path) -> dict[str, Keys]:
        return {"To go on without what it says": self.ignoring([file.name])}

    def log_passed_over(self) -> None:
        if counts := +self.passed_over:
            logger.info("Passed over: %s", some_of((f"{what} ({n})" for what, n in counts.items()), 10))
