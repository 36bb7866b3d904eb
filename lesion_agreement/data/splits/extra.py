"""Which images of `data.extra` may be trained on."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import CaseGraph, find_cases
from lesion_agreement.errors import UserError
from lesion_agreement.io.problems import left_out_note

log = logging.getLogger(__name__)


def usable_extra(extra: Dataset, training: Dataset, unseen: Sequence[Dataset]) -> tuple[Dataset, list[str]]:
    """The images that are new and show nothing of the `unseen` sets, and notes on the others.

    Their ids get `extra_` in front where the other data has them too.
    """
    datasets = [*unseen, training, extra]
    n_unseen, n_extra = sum(len(each.images) for each in unseen), len(extra.images)
    cases = find_cases(datasets)
    leaking = np.isin(cases[-n_extra:], cases[:n_unseen])
    repeated = (
        pd.Series(CaseGraph([training, extra], copies_only=True).cases).duplicated().to_numpy()[-n_extra:]
    )
    reasons = {
        "of data.extra whose picture, lesion or patient is in the validation, holdout or test data": leaking,
        "of data.extra whose picture is in the training data already": repeated & ~leaking,
    }
    ids = extra.images["image_id"]
    notes = [left_out_note(ids[found].tolist(), reason) for reason, found in reasons.items() if found.any()]
    usable = extra.subset(~leaking & ~repeated)
    if usable.images.empty:
        raise UserError(
            f"data.extra adds nothing: of the {n_extra} images of {extra.name}, {leaking.sum()} show "
            "lesions of the validation, holdout or test data, and the rest are in the training data. "
            "Give other images."
        )
    log.info("data.extra adds %d training images from %s.", len(usable.images), extra.name)
    taken = {image_id for each in datasets[:-1] for image_id in each.images["image_id"]}
    return _renamed(usable, taken), notes


def _renamed(dataset: Dataset, taken: set[str]) -> Dataset:
    """Ids such as 001 name different images in different data sets."""
    own = set(dataset.images["image_id"])
    names = {image_id: image_id for image_id in own}
    for image_id in sorted(own & taken):
        while names[image_id] in taken or names[image_id] in own:
            names[image_id] = f"extra_{names[image_id]}"
        own.add(names[image_id])
    images, masks = (
        table.assign(image_id=table["image_id"].map(names)) for table in (dataset.images, dataset.masks)
    )
    return replace(dataset, images=images, masks=masks)
