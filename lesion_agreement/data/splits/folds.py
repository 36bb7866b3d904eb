"""Folds of whole cases, each of which one training leaves out."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.parts import SplitDataSettings, shuffle_key, split_images
from lesion_agreement.data.splits.test_sets import HOLDOUT, OUT_OF_FOLD
from lesion_agreement.errors import UserError

_CALIBRATION_FOLDS = 3


def cross_validation_parts(
    source: Dataset,
    cases: NDArray[np.intp],
    parts: NDArray[np.object_],
    folds: int,
    settings: SplitDataSettings,
) -> list[NDArray[np.object_]]:
    """For each fold, `parts` with all but the holdout divided into that fold, validation and training."""
    rows = np.flatnonzero(parts != HOLDOUT)
    images = source.images.iloc[rows].assign(case=cases[rows], split="")
    if (n_cases := images["case"].nunique()) < max(folds, 4):
        raise UserError(_too_few(n_cases, "cross_validation", folds))
    largest_first = -images.groupby("case")["case"].transform("size")
    classes = images["label"] if source.classes else ""
    assigned = deal(images.assign(turn=largest_first, label=classes), folds, f"folds/{settings.split_seed}")
    divisions = [parts.copy() for _ in range(folds)]
    for fold, division in enumerate(divisions):
        rest = assigned != fold
        # With one draw for all folds, the same images would validate each time and never be trained on.
        draw = settings.model_copy(update={"fold": settings.fold * folds + fold})
        division[rows] = OUT_OF_FOLD
        division[rows[rest]] = split_images(
            images[rest], cases[rows[rest]], draw, hold_out=False, by_class=bool(source.classes)
        )
    return divisions


def calibration_parts(
    source: Dataset, cases: NDArray[np.intp], usable: NDArray[np.bool_], settings: SplitDataSettings
) -> list[NDArray[np.str_]]:
    """Divisions into training and validation, in which each case with a `usable` image validates once."""
    images = source.images.assign(case=cases, turn=~usable, label="")
    assigned = deal(images, _CALIBRATION_FOLDS, f"folds/{settings.split_seed}")
    if len(filled := np.unique(assigned[usable])) < 2:
        raise UserError("All masks show one lesion or patient. Training needs at least two.")
    return [np.where(assigned == fold, "validation", "train") for fold in filled]


def assign_folds(pool: Dataset, parts: pd.Series, folds: int) -> NDArray[np.intp]:
    """The fold of each image, for runs that keep their `parts`. Validation is spread evenly."""
    images = pool.images.assign(case=find_cases([pool]), turn=parts == "train", label="")
    assigned = deal(images, folds, "folds")
    if len(set(assigned)) < folds or pd.Series(assigned).groupby(parts).nunique().min() < 2:
        raise UserError(_too_few(images["case"].nunique(), "folds", folds))
    return assigned


def deal(images: pd.DataFrame, folds: int, salt: str) -> NDArray[np.intp]:
    """By `turn`, then at random, a `case` joins the fold with least of its `label`, else the smallest."""
    cases = images.groupby("case").agg(first=("image_id", "min"), turn=("turn", "min"))
    cases["key"] = [shuffle_key(salt, image_id) for image_id in cases["first"]]
    contents = images.groupby(["case", "label"]).size().unstack(fill_value=0)
    contents = contents.loc[cases.sort_values(["turn", "key"]).index]
    rarity = contents.sum().to_numpy(float) ** -2
    held, fold_of = np.zeros((folds, len(rarity))), {}
    for case, own in zip(contents.index, contents.to_numpy(), strict=True):
        fold_of[case] = np.lexsort((held.sum(axis=1), (held * own * rarity).sum(axis=1)))[0]
        held[fold_of[case]] += own
    return images["case"].map(fold_of).to_numpy(np.intp)


def _too_few(n_cases: int, key: str, folds: int) -> str:
    return (
        f"{n_cases} separate lesions or patients are too few for {key}={folds}: each fold needs one, "
        f"and must leave some to train and to validate on. Add images, or lower {key}."
    )
