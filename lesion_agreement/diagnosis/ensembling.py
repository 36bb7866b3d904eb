"""The command `ensemble`: build one from a study's stored predictions, and write its folder."""

import logging
import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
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
from lesion_agreement.diagnosis.members import (
    UNCALIBRATED_MEAN,
    Answers,
    Members,
    find_members,
    predictions_table,
    read_answers,
    shared_validation,
)
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress
from lesion_agreement.reports.diagnosis import diagnosis_section
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import save_table
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE, differences
from lesion_agreement.scoring.class_calibration import calibrated, fit_to_mean
from lesion_agreement.scoring.diagnosis import Floats, balanced_accuracy, from_table, with_calibrated
from lesion_agreement.scoring.intervals import cases_of, count_cases, estimates
from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from

log = logging.getLogger(__name__)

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
        rows = pd.json_normalize(dict(given)).to_dict("records")  # one, with the nested keys joined by dots
        return {key: as_list(value) or [None] for row in rows for key, value in row.items()}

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


class Fitter:
    """Fits combiners to some of the members' answers, and applies them to others."""

    def __init__(self, settings: EnsembleSettings, members: Members, classes: tuple[str, ...]) -> None:
        self.method, self.seed, self.classes = settings.method, settings.seed, classes
        self.k = settings.k or min(_PAPERS_BEST, math.ceil(len(members) / 2))
        if self.k > len(members):
            raise UserError(f"k={self.k}, but there are {len(members)} runs to choose from. Lower k.")
        found = [table for run in members if (table := run.calibration()) is not None]
        self.calibrations = found if len(found) == len(members) else []
        self.validation = shared_validation(list(members))  # it calibrates the mean, or else `fitting` does

    def fit(self, fitting: Answers) -> Combiner:
        combiner = fit_combiner(self.method, fitting.probabilities, fitting.labels, self.k, self.seed)
        if not self.calibrations or len(combiner.chosen) == 1:
            return combiner
        known = self.validation or fitting
        return replace(combiner, calibration=fit_to_mean(known.labels, *self._of_members(combiner, known)))

    def rows(self, combiner: Combiner, test_set: str, answers: Answers) -> pd.DataFrame:
        """Return the rows of `predictions.csv`."""
        rows = predictions_table(test_set, answers.images, combiner(answers.probabilities), self.classes)
        if not self.calibrations:
            return rows
        return with_calibrated(rows, calibrated(*self._of_members(combiner, answers), combiner.calibration))

    def cross_fitted_rows(self, test_set: str, answers: Answers) -> pd.DataFrame:
        """Predict each fold of lesions with a combiner that the other folds fitted."""
        images = answers.images.assign(case=cases_of(answers.images), turn=0)
        if (n_cases := images["case"].nunique()) < FOLDS:
            raise UserError(
                f"Only {n_cases} lesions are left to fit the ensemble, and its {FOLDS} folds each need one. "
                "Use method=mean, or hold more out with data.test_fraction."
            )
        folds, parts = deal(images, FOLDS, f"ensemble/{self.seed}"), []
        for fold in Progress(range(FOLDS), "Cross-fitting"):
            own = folds == fold
            parts.append(self.rows(self.fit(answers.subset(~own)), test_set, answers.subset(own)))
        return pd.concat(parts).sort_values("image_id", ignore_index=True)

    def _of_members(self, combiner: Combiner, answers: Answers) -> tuple[Floats, list[pd.DataFrame]]:
        return answers.probabilities[:, combiner.chosen], [self.calibrations[at] for at in combiner.chosen]


def _apart_from(fit_on: str, answers: Mapping[str, Answers]) -> tuple[dict[str, Answers], list[str]]:
    """Take the lesions of `fit_on` out of the other test sets, and say so in notes."""
    if fit_on not in answers:
        raise UserError(
            f"fit_on={fit_on} is no test set of all the runs, or has no image that none of them learnt from. "
            f"Choose from {', '.join(answers)}, or train with data.always_hold_out=true."
        )
    kept, notes = {fit_on: answers[fit_on]}, []
    for name in (name for name in answers if name != fit_on):
        shared = _shares_a_lesion(answers[name].images, answers[fit_on].images)
        if shared.any():
            notes.append(f"{shared.sum()} images of {name} are left out, as their lesions are in {fit_on}.")
        if not shared.all():
            kept[name] = answers[name].subset(~shared)
    return kept, notes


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
    answers, classes, notes = read_answers(members)
    fitter = Fitter(settings, members, classes)
    fitted_on = None if settings.method == "mean" else settings.fit_on
    if not fitted_on and len(fitter.calibrations) > 1 and not fitter.validation:  # as for different folds
        if settings.fit_on in answers and count_cases(answers[settings.fit_on].images) >= FOLDS:
            fitted_on = settings.fit_on
        else:
            fitter.calibrations = []
            notes.append(UNCALIBRATED_MEAN)
    if fitted_on:
        answers, overlaps = _apart_from(fitted_on, answers)
        notes += overlaps
        labels = set(answers[fitted_on].images["label"])
        if settings.method == "stack" and (absent := [name for name in classes if name not in labels]):
            notes.append(f"{fitted_on} has no image of {some_of(absent)}, so the stacker never names that.")
    combiner = fitter.fit(next(iter(answers.values())))  # a mean with common validation images ignores these
    predictions = {
        name: fitter.cross_fitted_rows(name, each) if name == fitted_on else fitter.rows(combiner, name, each)
        for name, each in answers.items()
    }
    for note in notes:
        log.warning("%s", note)

    home, records = settings.output_folder().resolve(), members.values()
    checkpoints = [Path(os.path.relpath(run.best_checkpoint.resolve(), home)) for run in members]
    used = [checkpoints[at].as_posix() for at in combiner.chosen]
    record = EnsembleRecord(method=settings.method, classes=classes, checkpoints=used, fitted_on=fitted_on)
    record.write(folder, combiner)
    write_csv(pd.concat(predictions.values()), folder / "predictions.csv")
    own = {f"on {name}": each.member_scores(np.ones(len(each.labels))) for name, each in answers.items()}
    is_member = ["yes" if at in combiner.chosen else "no" for at in range(len(members))]
    levels = {key: [str(each.resolved.get(key)) for each in records] for key in differences(records)}
    runs = pd.DataFrame({"run": [run.name for run in members], "member": is_member, **own, **levels})
    scores = pd.DataFrame(
        {"test_set": name, "n_images": len(rows), "cross_fitted": name == fitted_on}
        | _gain(rows, answers[name], settings.seed)
        for name, rows in predictions.items()
    )
    write_csv(scores, folder / "scores.csv")
    log.info("method=%s takes %d of %d runs.", settings.method, len(used), len(members))

    synthetic = {name: any(run.test_sets[name].synthetic for run in records) for name in answers}
    write_page(
        folder / "report.html",
        "ensemble.html",
        study=settings.study.resolve().name,
        record=record,
        n_runs=len(members),
        folds=FOLDS,
        notes=notes,
        scores=scores,
        runs=save_table(runs, folder / "tables" / "members"),
        sections={
            name: diagnosis_section(rows, folder, f"test_{name}", settings.seed, synthetic[name])
            for name, rows in predictions.items()
        },
    )
    return scores


def _gain(rows: pd.DataFrame, answers: Answers, seed: int) -> dict[str, float]:
    """Score the ensemble and the average run, with a paired 95% interval for their difference."""

    def scores(_: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
        ours, runs = balanced_accuracy(*from_table(rows)[:2], weights), answers.member_scores(weights).mean(0)
        return {"balanced_accuracy": ours, "average_run": runs, "gain": ours - runs}

    found = estimates(scores, rows, seed)
    low, high = found.pop("intervals")["gain"] or (np.nan, np.nan)
    return found | {"gain_low": low, "gain_high": high}
