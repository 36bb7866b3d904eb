"""`second_opinion.csv`: the images with one mask or none, by their expected Dice."""

import logging

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from lesion_agreement.agreement.evidence import LEAST_IMAGES
from lesion_agreement.agreement.expected_dice import Tokens, describe, expected_dice
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.folds import deal
from lesion_agreement.errors import UserError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FOLDS = 5
_LEAST_CORRELATION = 0.3


def rank_images(data: Dataset, dice: pd.Series, tokens_of: Tokens) -> pd.DataFrame:
    """`dice` is from `known_agreement`. An image whose Dice is known is estimated without its case's."""
    values, described = dice.to_numpy(), describe(data, tokens_of)
    known, unknown = np.flatnonzero(dice.notna()), np.flatnonzero(dice.isna())
    cases = data.images.assign(case=find_cases([data]), turn=0, label="").iloc[known]
    if cases["case"].nunique() < _FOLDS:
        raise UserError(
            f"The images of known agreement show only {cases['case'].nunique()} lesions or patients, and "
            f"checking the estimate needs {_FOLDS}. Add images of others."
        )
    folds, estimates = deal(cases, _FOLDS, "second_opinion"), np.empty(len(values))
    for fold in range(_FOLDS):
        left_out = known[folds == fold]
        estimates[left_out] = expected_dice(described, values, known[folds != fold], left_out)
    estimates[unknown] = expected_dice(described, values, known, unknown)
    _report(values[known], estimates[known])
    table = data.images[["image_id", "n_masks"]].assign(expected_dice=estimates, dice=values).round(5)
    table = table[table["n_masks"] < 2].sort_values(["expected_dice", "image_id"], ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table.assign(synthetic=int(data.synthetic), format_version=FORMAT_VERSION)


def refuse_unrankable(data: Dataset, dice: pd.Series) -> None:
    if (data.images["n_masks"] > 1).all():
        raise UserError(
            f"Every image of {data.name} has several masks, and audit ranks those. Add images with one mask "
            "or none: 'data.root=[DIR,PHOTOS]'."
        )
    if dice.count() < LEAST_IMAGES:
        raise UserError(
            f"The agreement of {dice.count()} images is known, and learning it needs {LEAST_IMAGES}. Add "
            "images with several masks to data.root, or give agreement=TABLE with image_id and dice."
        )


def _report(dice: np.ndarray, estimates: np.ndarray) -> None:
    correlation = spearmanr(dice, estimates).statistic if np.ptp(dice) else 0
    log.info(
        "Cross-validated on %d images, the estimate is off by %.3f on average (their median Dice: by %.3f), "
        "with a rank correlation of %.2f.",
        *(len(dice), np.abs(estimates - dice).mean(), np.abs(np.median(dice) - dice).mean(), correlation),
    )
    if not correlation >= _LEAST_CORRELATION:
        log.warning("That order is little better than chance. Learn from more images of known agreement.")
