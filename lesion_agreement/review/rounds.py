"""The folder of `annotate`: the files that reviewers saved, and each round's drafts and random sample."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.dataset import Dataset, data_name
from lesion_agreement.data.decisions.changes import without_spare_drafts
from lesion_agreement.data.decisions.loading import Reviewed, load_reviewed
from lesion_agreement.data.decisions.lookup import KnownMask
from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.errors import refuse_newer
from lesion_agreement.ingest.names import UNREVIEWED
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.overlap import confusion_counts, jaccard
from lesion_agreement.pixels.reading import MaskSource, read_mask

log = logging.getLogger(__name__)

SAVED, KEPT, TABLE, MASK = "saved", "taken_in", "round.csv", "{}_segmentation.png"
FORMAT_VERSION = 1
POOR_BELOW = 0.65  # the Jaccard under which the ISIC challenge scores a mask as a failure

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
            draft = read_mask(MaskSource(drafts[image_id])).lesion
            return bool(jaccard(*confusion_counts(draft, outline_of(standing[image_id]))[:3]) < POOR_BELOW)

        return Estimate.of([each not in standing or is_poor(each) for each in self.ids("sample")])


class Campaign(NamedTuple):
    """How far the annotation of a data set has come."""

    folder: Path
    reviewed: Reviewed
    standing: Standing
    rounds: list[Round]
    saved: Mapping[str, Path]  # by a digest of the content

    @classmethod
    def load(cls, data: SplitDataSettings, cache_dir: Path, folder: Path | None) -> Self:
        """The saved files come before `data.decisions`, whose last one may settle conflicts."""
        folder = (folder or Path("outputs", data_name(data.root), "annotate")).expanduser()
        found = [*folder.glob("*decisions*.*"), *folder.glob(f"{SAVED}/**/*.*")]
        found = sorted(path for path in found if path.is_file() and path.name[0] not in ".~")  # no lock file
        saved = {file_digest(str(path))[:12]: path for path in [*sorted(folder.glob(f"{KEPT}/*.*")), *found]}
        log.info("Saved files in %s: %d.", folder, len(saved))
        data = data.model_copy(update={"decisions": (*saved.values(), *data.decisions)})
        reviewed = load_reviewed(data, cache_dir, masks_optional=True)
        rounds = [_read_round(path, reviewed.before.images) for path in folder.glob(f"round_*/{TABLE}")]
        standing = {image_id: _finished(masks) for image_id, masks in reviewed.masks().items()}
        return cls(folder, reviewed, standing, sorted(rounds, key=lambda each: each.number), saved)

    def keep_saved_files(self) -> None:
        """Copy them. Every page saves under one name, so a later round's file may well replace an earlier."""
        for digest, path in self.saved.items():
            write_bytes(self.folder / KEPT / f"{digest}{path.suffix}", path.read_bytes())

    def waiting(self) -> set[str]:
        return {image_id for image_id, masks in self.standing.items() if not masks}

    def sent_back(self) -> set[str]:
        """The images on which a reviewer has asked for another outline."""
        return {request.image.image_id for request in self.reviewed.review.requests}

    def finished(self) -> Dataset:
        """The images that have a finished mask, with those masks that may count in an agreement."""
        dataset, rows, sources, contents = self.reviewed.before, [], [], []
        for image_id, masks in self.standing.items():
            for mask in without_spare_drafts(masks):
                traits = mask.annotator, "", "", mask.origin
                rows.append((image_id, str(mask.source.path), *traits, mask.full_digest, mask.area))
                sources.append(mask.source)
                contents.append(mask.key[-1])
        table = pd.DataFrame(rows, columns=dataset.masks.columns)
        cache = replace(dataset.mask_cache, sources=sources, digests=contents)
        images = dataset.images.assign(n_masks=1)  # so that `with_masks` leaves out those with none
        dataset = replace(dataset, images=images, masks=table, mask_cache=cache)
        return dataset.with_masks(np.ones(len(rows), bool))

    def checked_round(self) -> Round | None:
        """The last round whose sample is finished."""
        sampled = (each for each in reversed(self.rounds) if each.ids("sample"))
        return next((each for each in sampled if not each.unfinished_sample(self.standing)), None)


def _finished(masks: Sequence[KnownMask]) -> list[KnownMask]:
    """People's own masks, or else the drafts that they reviewed."""
    reviewed = [mask for mask in masks if mask.origin != UNREVIEWED]
    return [mask for mask in reviewed if not mask.began_as_draft] or reviewed


def _read_round(path: Path, images: pd.DataFrame) -> Round:
    """An image that has gone or changed since is left out, as its draft no longer fits."""
    table = read_csv(path, text_columns=["image_id", "digest", "made_from"])
    refuse_newer(path, table["format_version"].max(), FORMAT_VERSION)
    return Round(table["round"].max(), path.parent, table.merge(images[["image_id", "digest"]]))
