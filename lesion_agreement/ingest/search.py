"""What one search for data was asked for, what it passed over, and what it left open."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from lesion_agreement.errors import some_of
from lesion_agreement.ingest.patterns import Pattern
from lesion_agreement.ingest.questions import Keys, Question
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.settings import IngestSettings, Need

logger = logging.getLogger(__name__)

HOW_TO_WRITE = """\
A manifest describes any layout. Write a CSV file with a row per mask, and give it as data.root:
  image,mask,annotator
  photos/a.jpg,alice/a.png,alice
  photos/a.jpg,bob/a.png,bob
Paths are relative to the file. The columns id, annotator, tool, skill, group and split are optional."""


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
        self.questions: list[Question] = []  # on the truth, which stop every command
        self.split_questions: list[Question] = []  # which stop only a command that trains or tests
        # What a table leaves open may be the labels themselves.
        self.table_questions = self.questions if need == "labels" else self.split_questions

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
