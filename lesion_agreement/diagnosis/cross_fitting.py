"""An ensemble's predictions of each test image, made without that image's lesion having fitted it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.folds import deal
from lesion_agreement.diagnosis.combiners import Combiner
from lesion_agreement.diagnosis.members import Answers
from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress
from lesion_agreement.scoring.diagnosis import Floats
from lesion_agreement.scoring.intervals import cases_of

Fit = Callable[[Floats, NDArray], Combiner]

FOLDS = 5


@dataclass(frozen=True)
class Tested:
    answers: Answers
    probabilities: Floats  # the ensemble's


def fit_and_test(
    answers: Mapping[str, Answers], fit_on: str, fit: Fit, seed: int
) -> tuple[Combiner, dict[str, Tested], list[str]]:
    """The combiner fitted on all of `fit_on`, its predictions by test set, and notes on what was left out.

    `fit_on` itself is predicted fold by fold, by combiners that the other folds fitted.
    """
    if fit_on not in answers:
        raise UserError(
            f"fit_on={fit_on} is no test set of all the runs, or has no image that none of them learnt from. "
            f"Choose from {', '.join(answers)}, or train with data.always_hold_out=true."
        )
    fitting = answers[fit_on]
    folds = lesion_folds(fitting, seed)
    crossed = np.empty_like(fitting.probabilities[:, 0])
    for fold in Progress(range(FOLDS), "Cross-fitting"):
        own = folds == fold
        crossed[own] = fit(fitting.probabilities[~own], fitting.labels[~own])(fitting.probabilities[own])

    combiner = fit(fitting.probabilities, fitting.labels)
    tested, notes = {fit_on: Tested(fitting, crossed)}, []
    for name in (name for name in answers if name != fit_on):
        shared = _shares_a_lesion(answers[name].images, fitting.images)
        if shared.any():
            notes.append(
                f"{shared.sum()} images of {name} are left out, since their lesions are in {fit_on}."
            )
        if not shared.all():
            others = answers[name].subset(~shared)
            tested[name] = Tested(others, combiner(others.probabilities))
    return combiner, tested, notes


def lesion_folds(answers: Answers, seed: int) -> NDArray[np.intp]:
    """Give each image's fold. A lesion stays together, and each class reaches as many folds as it can."""
    images = answers.images.assign(case=cases_of(answers.images), turn=0)
    if (n_cases := images["case"].nunique()) < FOLDS:
        raise UserError(
            f"Only {n_cases} lesions are left to fit the ensemble, and its {FOLDS} folds each need one. "
            "Use method=mean, or hold more out with data.test_fraction."
        )
    return deal(images, FOLDS, f"ensemble/{seed}")


def _shares_a_lesion(images: pd.DataFrame, fitting: pd.DataFrame) -> NDArray[np.bool_]:
    """A run gives a copy the group of its original, or the id if that has none."""
    lesions = fitting["group"].where(fitting["group"] != "", fitting["image_id"])
    sets = [Fingerprints.of_table(table) for table in (images, fitting.assign(group=lesions))]
    cases, fitted = CaseGraph(sets).by_set()
    return np.isin(cases, fitted)
