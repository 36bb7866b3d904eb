"""The command `ensemble`: build one from a study's stored predictions, and write its folder."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.folds import deal
from lesion_agreement.diagnosis.combiners import Combiner, EnsembleRecord, Method, fit_combiner
from lesion_agreement.diagnosis.members import Answers, Members, find_members, predictions_table, read_answers
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress
from lesion_agreement.reports.diagnosis import diagnosis_section
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import html_table, save_table
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE
from lesion_agreement.scoring.class_calibration import calibrated
from lesion_agreement.scoring.diagnosis import Floats, balanced_accuracy, with_calibrated
from lesion_agreement.scoring.intervals import cases_of
from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from

log = logging.getLogger(__name__)

Fit = Callable[[Floats, NDArray], Combiner]

FOLDS = 5
_PAPERS_BEST = 8


@defaults_from("ensemble")
class EnsembleSettings(Settings):
    study: Path
    method: Method = FROM_CONF
    where: dict[str, tuple[bool | int | float | str | None, ...]] = FROM_CONF
    k: int | None = Field(FROM_CONF, ge=1)
    fit_on: str = FROM_CONF
    seed: int = Field(FROM_CONF, ge=0, lt=2**32)
    output_dir: Path | None = FROM_CONF

    @field_validator("where", mode="before")
    @classmethod
    def _dotted_keys(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ValueError("write a filter as +where.KEY=VALUE, such as +where.model=resnet152")
        return dict(_dotted(given))

    @model_validator(mode="after")
    def _k_is_for_best(self) -> Self:
        if self.k and self.method != "best":
            raise ValueError(f"k={self.k} is for method=best. method={self.method} takes every run.")
        return self

    def output_folder(self) -> Path:
        """Named by what was asked for, so that two ensembles of a study do not replace each other."""
        choices = self.model_dump(include={"k", "fit_on", "seed"}, exclude_defaults=True)
        words = [f"{key}_{value}" for key, value in choices.items()]
        for key, values in sorted(self.where.items()):
            words.append("_".join([key, *("null" if value is None else str(value) for value in values)]))
        name = re.sub(r"[^\w.-]+", "_", "-".join([self.method, *words]))
        return self.output_dir or self.study / "ensembles" / name


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, as_list(value) or [None]


@dataclass(frozen=True)
class Tested:
    answers: Answers
    probabilities: Floats  # the ensemble's

    def member_scores(self) -> pd.Series:
        members = self.answers.probabilities.swapaxes(0, 1)
        return pd.Series([float(balanced_accuracy(self.answers.labels, member)) for member in members])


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


def build_ensemble(settings: EnsembleSettings) -> pd.DataFrame:
    """Write the ensemble's folder, and return the rows of `scores.csv`."""
    members, folder = find_members(settings.study, settings.where), settings.output_folder()
    names = "predictions.csv", "scores.csv", "report.html", ENSEMBLE_FILE
    with Outputs(folder, "ensemble", names).writing() as staging:
        scores = _build(settings, members, staging)
    print(scores.to_string(index=False, float_format="{:.4f}".format))
    print(f"Report: {folder / 'report.html'}\nTo predict with it, give predict checkpoint={folder}")
    return scores


def _build(settings: EnsembleSettings, members: Members, folder: Path) -> pd.DataFrame:
    method = settings.method
    k = settings.k or min(_PAPERS_BEST, math.ceil(len(members) / 2))
    if k > len(members):
        raise UserError(f"k={k}, but there are {len(members)} runs to choose from. Lower k.")
    answers, classes, notes = read_answers(members)

    fitted_on = None if method == "mean" else settings.fit_on
    if fitted_on:
        fit = partial(fit_combiner, method, k=k, seed=settings.seed)
        combiner, tested, overlaps = fit_and_test(answers, fitted_on, fit, settings.seed)
        notes += overlaps
        labels = set(answers[fitted_on].images["label"])
        if method == "stack" and (absent := [name for name in classes if name not in labels]):
            notes.append(
                f"{fitted_on} has no image of {some_of(absent, 10)}, so the stacker never names that."
            )
    else:
        combiner = Combiner(tuple(range(len(members))))
        tested = {name: Tested(each, combiner(each.probabilities)) for name, each in answers.items()}
    for note in notes:
        log.warning("%s", note)

    home = settings.output_folder().resolve()
    checkpoints = [Path(os.path.relpath(run.best_checkpoint.resolve(), home)) for run in members]
    used = [checkpoints[at].as_posix() for at in combiner.chosen]
    record = EnsembleRecord(method=method, classes=classes, checkpoints=used, fitted_on=fitted_on)
    record.write(folder, combiner)
    predictions = {
        name: predictions_table(name, each.answers.images, each.probabilities, classes)
        for name, each in tested.items()
    }
    calibrations = [run.calibration() for run in members]
    if all(calibration is not None for calibration in calibrations):
        for name, each in tested.items():
            # The images of fit_on chose the members, so they are scored with all runs.
            chosen = range(len(members)) if name == fitted_on else combiner.chosen
            own = [calibrations[at] for at in chosen]
            probabilities = calibrated(each.answers.probabilities[:, chosen], own)
            predictions[name] = with_calibrated(predictions[name], probabilities)
    write_csv(pd.concat(predictions.values()), folder / "predictions.csv")
    scores = _scores(tested, fitted_on)
    write_csv(scores, folder / "scores.csv")
    log.info("method=%s takes %d of %d runs.", method, len(combiner.chosen), len(members))

    synthetic = {name: any(run.test_sets[name].synthetic for run in members.values()) for name in tested}
    write_page(
        folder / "report.html",
        "ensemble.html",
        study=settings.study.resolve().name,
        method=method,
        n_chosen=len(combiner.chosen),
        n_members=len(members),
        fitted_on=fitted_on,
        folds=FOLDS,
        notes=notes,
        synthetic=any(synthetic.values()),
        scores=html_table(scores.rename(columns=lambda name: name.replace("_", " "))),
        members=save_table(_member_table(members, combiner, tested), folder / "tables" / "members"),
        sections={
            name: diagnosis_section(rows, folder, f"test_{name}", settings.seed, synthetic[name])
            for name, rows in predictions.items()
        },
    )
    return scores


def _scores(tested: Mapping[str, Tested], fitted_on: str | None) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "test_set": name,
            "n_images": len(each.probabilities),
            "cross_fitted": name == fitted_on,
            "balanced_accuracy": float(balanced_accuracy(each.answers.labels, each.probabilities)),
            "average_run": each.member_scores().mean(),
        }
        for name, each in tested.items()
    )


def _member_table(members: Members, combiner: Combiner, tested: Mapping[str, Tested]) -> pd.DataFrame:
    runs = {
        "run": [run.name for run in members],
        "member": ["yes" if position in combiner.chosen else "no" for position in range(len(members))],
    }
    return pd.DataFrame(runs | {f"on {name}": each.member_scores() for name, each in tested.items()})
