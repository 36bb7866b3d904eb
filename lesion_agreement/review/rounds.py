"""The folder of `annotate`: the files that reviewers saved, and each round's drafts and random sample."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.dataset import Dataset, data_name
from lesion_agreement.data.decisions.changes import without_spare_drafts
from lesion_agreement.data.decisions.loading import Reviewed, load_reviewed
from lesion_agreement.data.decisions.lookup import KnownMask
from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.data.decisions.table import read_decisions
from lesion_agreement.data.decisions.verdicts import MisfitError
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.errors import UserError, if_damaged, refuse_newer, some_of
from lesion_agreement.ingest.names import UNREVIEWED
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.consensus import midway
from lesion_agreement.masks.overlap import confusion_counts, jaccard
from lesion_agreement.pixels.reading import MaskSource, read_mask
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD

log = logging.getLogger(__name__)

SAVED, KEPT, TABLE, MASK = "saved", "taken_in", "round.csv", "{}_segmentation.png"
FORMAT_VERSION = 1
_SLIVER = 0.001  # of the frame: an overlap so small may come from the reduction
_SETTLE = (
    f"To settle one, open a review.html that has it, load the files in {KEPT}/, Take the right outline, and "
    f"put the saved file into {SAVED}/. Of the data's own masks, drop the wrong one there."
)

Standing = Mapping[str, Sequence[KnownMask]]  # each image's finished masks; a dropped image is absent


class Estimate(NamedTuple):
    """The share of poor drafts among those that a sample was drawn from."""

    n_poor: int
    n_sampled: int
    low: float
    high: float

    @classmethod
    def of(cls, is_poor: Sequence[bool]) -> Self:
        """With Clopper and Pearson's exact 95% interval."""
        from scipy.stats import binomtest  # slow to load

        return cls(sum(is_poor), len(is_poor), *binomtest(sum(is_poor), len(is_poor)).proportion_ci())

    def __str__(self) -> str:
        share, interval = self.n_poor / self.n_sampled, f"95% interval {self.low:.1%} to {self.high:.1%}"
        return f"{self.n_poor} of {self.n_sampled} were poor: {share:.1%} ({interval})"


class Round(NamedTuple):
    """`table` has a row for each image that waited, whose `part` is `first`, `sample` or `rest`."""

    number: int
    folder: Path
    table: pd.DataFrame

    def ids(self, *parts: str) -> list[str]:
        return self.table["image_id"][self.table["part"].isin(parts)].tolist()

    def drafts(self) -> dict[str, Path]:
        """The file of each image's draft. A round of drawing has none."""
        drafted = self.table["image_id"] if "doubt" in self.table else ()
        return {image_id: self.folder / MASK.format(image_id) for image_id in drafted}

    def unfinished_sample(self, standing: Standing) -> list[str]:
        return [each for each in self.ids("sample") if each in standing and not standing[each]]

    def estimate(self, standing: Standing) -> Estimate:
        """Of a finished sample. A dropped image counts as poor, since its like would be exported."""
        drafts = self.drafts()

        def is_poor(image_id: str) -> bool:
            return _is_poor(read_mask(MaskSource(drafts[image_id])).lesion, standing[image_id])

        return Estimate.of([each not in standing or is_poor(each) for each in self.ids("sample")])


class Campaign(NamedTuple):
    """How far the annotation of a data set has come."""

    folder: Path
    reviewed: Reviewed
    standing: Standing
    rounds: list[Round]
    disputed: set[str]  # the images whose masks do not overlap, and which therefore wait

    @classmethod
    def load(cls, data: SplitDataSettings, cache_dir: Path, folder: Path | None) -> Self:
        """The saved files come before `data.decisions`, whose last one may settle conflicts."""
        folder = (folder or Path("outputs", data_name(data.root), "annotate")).expanduser()
        found = [*folder.glob("*decisions*.*"), *folder.glob(f"{SAVED}/**/*.*")]
        found = sorted(path for path in found if path.is_file() and path.name[0] not in ".~")  # no lock file
        saved = {file_digest(str(path))[:12]: path for path in [*sorted(folder.glob(f"{KEPT}/*.*")), *found]}
        log.info("Saved files in %s: %d.", folder, len(saved))
        data = data.model_copy(update={"decisions": (*saved.values(), *data.decisions)})
        try:
            reviewed = load_reviewed(data, cache_dir, masks_optional=True)
        except MisfitError as error:
            saved = {digest: path for digest, path in saved.items() if path not in error.to_correct}
            raise
        finally:
            _keep(saved, folder / KEPT)
        rounds = [_read_round(path, reviewed.before.images) for path in folder.glob(f"round_*/{TABLE}")]
        given = reviewed.masks()
        standing = {image_id: _finished(masks) for image_id, masks in given.items()}
        campaign = cls(folder, reviewed, standing, sorted(rounds, key=lambda each: each.number), set())
        if disputed := campaign._without_overlap():
            log.warning("These wait, as their masks do not overlap: %s. %s", some_of(disputed), _SETTLE)
        standing |= {image_id: [] for image_id in disputed}
        if far := [each for each, masks in standing.items() if masks and _strays(masks, given[each])]:
            log.warning("These masks are far from a reviewed draft: %s. %s", some_of(far), _SETTLE)
        return campaign._replace(disputed=set(disputed))

    def _without_overlap(self) -> list[str]:
        """The cached masks clear most images, which spares reading theirs at full size."""
        rated = self.finished()
        rated = rated.subset(rated.images["n_masks"].to_numpy() > 1)
        small, spans = rated.conditioned("none") if len(rated.masks) else (), rated.mask_spans()
        areas = (midway([small[row] for row in own]).mean() for own in spans)
        clear = {each for each, area in zip(rated.images["image_id"], areas, strict=True) if area > _SLIVER}
        return [
            image_id
            for image_id, own in self.standing.items()
            if image_id not in clear and 2 * sum(mask.area > 0 for mask in own) >= len(own) > 1
            if not outline_of(own).any()
        ]

    def waiting(self) -> set[str]:
        return {image_id for image_id, masks in self.standing.items() if not masks}

    def sent_back(self) -> set[str]:
        """The images on which a reviewer has asked for another outline, and the disputed ones."""
        return self.disputed | {request.image.image_id for request in self.reviewed.review.requests}

    def finished(self) -> Dataset:
        """The images that have a finished mask, with those masks that may count in an agreement."""
        masks = [vars(mask) for own in self.standing.values() for mask in without_spare_drafts(own)]
        dataset = self.reviewed.before.with_masks(masks)
        return dataset.subset(dataset.images["n_masks"].to_numpy() > 0)

    def checked_round(self) -> Round | None:
        """The last round whose sample is finished."""
        sampled = (each for each in reversed(self.rounds) if each.ids("sample"))
        return next((each for each in sampled if not each.unfinished_sample(self.standing)), None)


def _keep(saved: Mapping[str, Path], folder: Path) -> None:
    """Copy the files, as every page saves under one name and so may well replace an earlier round's.

    The copy of an unreadable file would go on stopping the commands after the file is mended.
    """
    for digest, path in saved.items():
        if not (copy := folder / f"{digest}{path.suffix}").exists():
            try:
                read_decisions([path])
            except UserError:
                continue
            write_bytes(copy, path.read_bytes())


def _strays(finished: Sequence[KnownMask], masks: Sequence[KnownMask]) -> bool:
    """Whether a draft that a reviewer accepted or mended is poor beside the finished outline."""
    passed = [mask for mask in masks if mask.began_as_draft and mask.origin != UNREVIEWED]
    return len(masks) > 1 and any(_is_poor(outline_of([mask]), finished) for mask in passed)


def _is_poor(draft: Mask, finished: Sequence[KnownMask]) -> bool:
    return bool(jaccard(*confusion_counts(draft, outline_of(finished))[:3]) < CHALLENGE_THRESHOLD)


def _finished(masks: Sequence[KnownMask]) -> list[KnownMask]:
    """People's own masks, or else the drafts that they reviewed."""
    reviewed = [mask for mask in masks if mask.origin != UNREVIEWED]
    return [mask for mask in reviewed if not mask.began_as_draft] or reviewed


def _read_round(path: Path, images: pd.DataFrame) -> Round:
    """An image that has gone or changed since is left out, as its draft no longer fits."""
    with if_damaged(f"{path} is damaged. Restore it, or move its round's folder elsewhere."):
        table = read_csv(path, text_columns=["image_id", "digest", "made_from"])
        refuse_newer(path, table["format_version"].max(), FORMAT_VERSION)
        return Round(table["round"].max(), path.parent, table.merge(images[["image_id", "digest"]]))
