"""What one search for data was asked for, what it passed over, and how it stops."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import File
from lesion_agreement.ingest.patterns import Pattern
from lesion_agreement.ingest.settings import Need
from lesion_agreement.io.tables import bare_name

logger = logging.getLogger(__name__)

HOW_TO_WRITE = """\
A manifest describes any layout. Write a CSV file with a row per mask, and give it as data.root:
  image,mask,annotator
  photos/a.jpg,alice/a.png,alice
  photos/a.jpg,bob/a.png,bob
Paths are relative to the file. The columns id, annotator, tool, skill, group and split are optional."""

Keys = Mapping[str, Sequence[str]]  # such as {"masks": ["gt/{id}.png"]}, for data.masks


class Unexplained(UserError):
    """Something that could bear on the truth, the groups or the split, with the keys for each reading."""

    def __init__(self, what: str, readings: Mapping[str, Keys], otherwise: str = "") -> None:
        super().__init__(what, readings, otherwise)
        self.what, self.readings, self.otherwise = what, readings, otherwise

    def __str__(self) -> str:
        ways = (f"  {reading}: {as_typed(keys)}" for reading, keys in self.readings.items())
        return "\n".join(filter(None, [self.what, *ways, self.otherwise]))


def as_typed(keys: Keys) -> str:
    """Ready to paste into a shell."""

    def typed(values: Sequence[str]) -> str:
        is_plain = all(re.fullmatch(r"[\w./{}*-]+", each, re.A) for each in values)
        texts = list(values if is_plain else map(_quoted, values))
        return texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"

    return " ".join(shlex.quote(f"data.{key}={typed(values)}") for key, values in keys.items())


def _quoted(text: str) -> str:
    return '"' + text.replace('"', r"\"").replace("${", r"\${") + '"'


class Search:
    """Without `need_images`, the truth alone will do."""

    def __init__(self, settings: DataSettings, need: Need, need_images: bool = True) -> None:
        self.settings, self.need, self.need_images = settings, need, need_images
        self.needs_masks = need in ("masks", "maps")
        self.needs_labels = need in ("labels", "maps")
        self.needs_attributes = need in ("attributes", "maps")
        self.images = [Pattern(text, "data.images") for text in settings.images]
        self.masks = [Pattern(text, "data.masks") for text in settings.masks]
        self.passed_over: Counter[str] = Counter()
        self.columns_seen: set[str] = set()  # of all tables, by `bare_name`
        self.other_ids: set[str] = set()  # of the pictures of the command's other data sets, by `match_key`
        self._examples: list[str] = []
        self._idle = {"images": self.images, "masks": self.masks}

    @cached_property
    def _ignored(self) -> re.Pattern[str]:
        texts = [text.replace("\\", "/").removeprefix("./").rstrip("/") for text in self.settings.ignore]
        forms = [re.escape(text).replace(r"\*", "[^/]*") for text in texts]
        return re.compile(f"(?:.*/)?(?:{'|'.join(forms)})", re.I)

    def ignores(self, path_or_column: str) -> bool:
        """Whether `data.ignore` has its name, or the end of its path."""
        return bool(self.settings.ignore and self._ignored.fullmatch(path_or_column.replace("\\", "/")))

    def ignoring(self, names: Iterable[str]) -> Keys:
        return {"ignore": [*self.settings.ignore, *names]}

    def note_matches(self, pictures: Sequence[File]) -> None:
        self._examples += [
            "/".join((*file.folders, f"{file.stem}.{file.extension}"))
            for file in pictures[:: len(pictures) // 3 + 1]
        ]
        for key, patterns in self._idle.items():
            self._idle[key] = [each for each in patterns if not any(map(each.match, pictures))]

    def refuse_idle_keys(self) -> None:
        """A mistyped key must not leave the matter to a guess. One may be for another data set, though."""
        for key, patterns in self._idle.items():
            if patterns:
                raise UserError(
                    f"data.{key}={patterns[0].text} fits no picture. A pattern is a path from the root "
                    f"folder, where there are pictures such as {some_of(self._examples, 4) or 'none'}."
                )
        for role, names in self.settings.columns:
            if absent := [name for name in names if bare_name(name) not in self.columns_seen]:
                raise UserError(
                    f"data.columns.{role}={absent[0]} is no column of any table. "
                    f"They have: {some_of(sorted(self.columns_seen), 30) or 'none'}."
                )

    def log_passed_over(self) -> None:
        if counts := +self.passed_over:
            logger.info("Passed over: %s", some_of((f"{what} ({n})" for what, n in counts.items()), 10))
