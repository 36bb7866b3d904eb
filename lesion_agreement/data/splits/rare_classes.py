"""Says which classes each part of the data holds, and what follows where one is missing."""

import logging
from collections.abc import Mapping

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError, some_of

log = logging.getLogger(__name__)


def check_classes(pool: Dataset, parts: pd.Series, test_sets: Mapping[str, Dataset]) -> None:
    """`parts` says `train` or `validation` for each image of `pool`."""
    labels = {part: pool.images["label"][parts == part] for part in ("train", "validation")}
    tests = {f"test set {name}": dataset.images["label"] for name, dataset in test_sets.items()}
    counts = pd.DataFrame(
        {
            name: found.value_counts().reindex(pool.classes, fill_value=0)
            for name, found in (labels | tests).items()
        }
    )
    log.info("Images by class:\n%s", counts.rename_axis(None).to_string())
    learnt = counts.index[counts["train"] > 0]
    if len(learnt) < 2:
        raise UserError(
            f"All training images of {pool.name} have the class {learnt[0]}, and a classifier needs two. "
            "Give a folder per class, or a table with the columns image and label."
        )
    way_out = "Add images, try another data.split_seed, or join classes with data.label_map=FILE."
    if len(unlearnt := counts.index[(counts["train"] == 0) & counts.any(axis=1)]):
        log.warning(
            "No training image has the class %s, so its recall will be 0. %s", some_of(unlearnt, 10), way_out
        )
    for part in counts.columns[1:]:
        if len(missing := learnt[counts.loc[learnt, part] == 0]):
            log.warning(
                "No image of the %s has the class %s, so its balanced accuracy leaves that out. %s",
                "validation part" if part == "validation" else part,
                some_of(missing, 10),
                way_out,
            )
