"""A data set before and after its review, for the commands that make no split."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.decisions.changes import Review, read_review
from lesion_agreement.data.decisions.corrections import refuse_inside_the_data
from lesion_agreement.data.decisions.lookup import KnownMask, Lookup
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import all_roots, load_others
from lesion_agreement.errors import UserError
from lesion_agreement.ingest.settings import Need

log = logging.getLogger(__name__)


class Reviewed(NamedTuple):
    before: Dataset
    review: Review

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
        found = {}
        for image in Lookup([self.before]).images:
            own = {mask: self.review.changes.get(mask.key) for mask in image.masks}
            outcomes = {
                each.latest if each else mask: each.outcome if each else "kept" for mask, each in own.items()
            }
            if set(outcomes.values()) != {"dropped"}:
                found[image.image_id] = [mask for mask in outcomes if outcomes[mask] in ("kept", "corrected")]
        for each in self.review.first_masks:
            found.get(each.image.image_id, []).append(each.mask)
        used = set(self.before.images["image_id"]) - {image.image_id for image in self.review.dropped}
        return {image_id: masks for image_id, masks in found.items() if image_id in used}


def load_reviewed(
    settings: SplitDataSettings,
    cache_dir: Path,
    need: Need = "masks",
    test_roots: Mapping[str, tuple[Path, ...]] | None = None,
    masks_optional: bool = False,
) -> Reviewed:
    """The decisions may also name images of `data.extra` and the test sets, and masks that filters remove."""
    refuse_inside_the_data(settings)
    roots = all_roots(settings, test_roots or {})
    dataset = whole = load_dataset(settings, cache_dir, need, roots, masks_optional)
    if not settings.is_reviewed:
        return Reviewed(dataset, Review())
    if settings.unfiltered() != settings:
        whole = load_dataset(settings.unfiltered(), cache_dir, need, roots, masks_optional)
    extra, tests = load_others(whole, settings, test_roots or {}, cache_dir)
    review = read_review(settings, [whole, *filter(None, [extra]), *tests.values()], cache_dir)
    firsts = f"{len(review.first_masks):,} first ones" if review.first_masks else ""
    summary = ", ".join(filter(None, [review.summary(dataset), firsts]))
    log.info("Masks of %s: %s.", dataset.name, summary or "the review changes none")
    return Reviewed(dataset, review)
