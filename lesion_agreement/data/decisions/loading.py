"""A command's data sets, before and after their review."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.decisions.changes import Change, Review, read_review
from lesion_agreement.data.decisions.corrections import refuse_inside_the_data
from lesion_agreement.data.decisions.lookup import KnownMask, known_images
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.settings import Need
from lesion_agreement.settings import paths_in

log = logging.getLogger(__name__)

TestRoots = Mapping[str, Path | tuple[Path, ...]]


@dataclass
class Reviewed:
    """Each data set is loaded when it is first needed. Without `data.root`, they are the demo's."""

    settings: SplitDataSettings
    cache_dir: Path
    need: Need
    test_roots: TestRoots
    masks_optional: bool = False

    def __post_init__(self) -> None:
        refuse_inside_the_data(self.settings)
        if not self.settings.root:
            log.info("No data.root: using synthetic lesions, with simulated annotators and made-up classes.")
            demo = demo_data(self.cache_dir, self.need)
            self.settings = self.settings.model_copy(update={"root": (demo.root,)})
            self.test_roots = self.test_roots or demo.test_sets

    @cached_property
    def before(self) -> Dataset:
        return self._load(self.settings, self.masks_optional)

    @cached_property
    def unfiltered(self) -> Dataset:
        settings = self.settings.unfiltered()
        return self.before if settings == self.settings else self._load(settings, self.masks_optional)

    @cached_property
    def tests(self) -> dict[str, Dataset]:
        return {name: self._other(f"test_sets.{name}", roots) for name, roots in self.test_roots.items()}

    @cached_property
    def extra(self) -> Dataset | None:
        return self._other("data.extra", self.settings.extra) if self.settings.extra else None

    @cached_property
    def review(self) -> Review:
        """The decisions may name images of any of the data sets, and masks that the filters remove."""
        if not self.settings.is_reviewed:
            return Review()
        extra = [self.extra] if self.extra else []
        return read_review(self.settings, [self.unfiltered, *extra, *self.tests.values()])

    def after(self) -> Dataset:
        dataset = self.review.apply(self.before)
        if dataset.images.empty:
            raise UserError(
                f"data.decisions leaves no image of {dataset.name}. A redo counts as a drop until "
                "data.corrections answers it."
            )
        return dataset

    def masks(self) -> dict[str, list[KnownMask]]:
        """By id, the masks that stand on each image in use, with its first ones. A dropped one is absent."""
        found, known = {}, known_images(self.before)
        for image in (known[image_id] for image_id in self.before.images["image_id"]):
            own = [self.review.changes.get(image.key_of(mask), Change(mask, mask)) for mask in image.masks]
            if {each.outcome for each in own} != {"dropped"} and image.image_id not in self.review.dropped:
                found[image.image_id] = list(dict.fromkeys(each.latest for each in own if each.is_used))
        for mask in self.review.first_masks:
            found.get(mask.image_id, []).append(mask)
        return found

    def _load(self, settings: SplitDataSettings, masks_optional: bool = False) -> Dataset:
        """A table among any of the command's roots may name the images of another."""
        roots = [*self.settings.root, *self.settings.extra, *paths_in(dict(self.test_roots))]
        return load_dataset(settings, self.cache_dir, self.need, roots, masks_optional)

    def _other(self, key: str, roots: Path | tuple[Path, ...]) -> Dataset:
        """It is read whole, and in the classes of `data.root`."""
        keys = {"root": tuple(paths_in(roots)), "classes": self.before.classes, "min_masks": 1}
        try:
            return self._load(self.settings.unfiltered().model_copy(update=keys))
        except UserError as error:
            raise UserError(f"{key}: {error}") from error


def load_reviewed(
    settings: SplitDataSettings, cache_dir: Path, need: Need = "masks", masks_optional: bool = False
) -> Reviewed:
    """For a command that takes no test sets. It logs what the review changes."""
    reviewed = Reviewed(settings, cache_dir, need, {}, masks_optional)
    dataset, review = reviewed.before, reviewed.review
    if settings.is_reviewed:
        firsts = f"{len(review.first_masks):,} first ones" if review.first_masks else ""
        summary = ", ".join(filter(None, [review.summary(dataset), firsts]))
        log.info("Masks of %s: %s.", dataset.name, summary or "the review changes none")
    return reviewed
