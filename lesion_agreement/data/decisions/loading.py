"""A data set before and after its review, for the commands that make no split."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.decisions.changes import Review, read_review
from lesion_agreement.data.decisions.corrections import refuse_inside_the_data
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
    log.info("Masks of %s: %s.", dataset.name, review.summary(dataset) or "the review changes none")
    return Reviewed(dataset, review)
