"""Folds of the training and validation images, each of which one training leaves out."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.parts import shuffle_key
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.errors import UserError


def assign_folds(data: PreparedData, folds: int) -> NDArray[np.intp]:
    """The fold of each of `data.images`. A lesion or patient has one, and validation is spread evenly."""
    images = data.images.assign(case=_cases(data.pool), trains=data.images["split"] == "train")
    cases = images.groupby("case").agg(
        first=("image_id", "min"), size=("case", "size"), trains=("trains", "all")
    )
    cases["key"] = [shuffle_key("folds", image_id) for image_id in cases["first"]]
    sizes, fold_of = np.zeros(folds, int), {}
    for case, size in cases.sort_values(["trains", "key"])["size"].items():
        fold_of[case] = int(sizes.argmin())
        sizes[fold_of[case]] += size
    assigned = images["case"].map(fold_of)
    if not sizes.all() or assigned.groupby(images["split"]).nunique().min() < 2:
        raise UserError(
            f"{len(cases)} separate lesions or patients are too few for folds={folds}: each fold needs one, "
            "and must leave some to train and to validate on. Add images, or lower folds."
        )
    return assigned.to_numpy(np.intp)


@lru_cache(maxsize=1)  # every fold's run asks
def _cases(pool: Dataset) -> NDArray[np.intp]:
    return find_cases([pool])
