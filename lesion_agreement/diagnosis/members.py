"""The runs that form an ensemble, and their stored predictions of images that none of them learnt from."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import data_name
from lesion_agreement.data.splits.fingerprints import isic_id
from lesion_agreement.data.splits.test_sets import HOLDOUT
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.runs.checkpoints import differences
from lesion_agreement.runs.folder import RunFolder, RunRecord, planned_runs, run_records
from lesion_agreement.runs.naming import Level
from lesion_agreement.scoring.diagnosis import Floats, balanced_accuracy, from_table, scored_rows

log = logging.getLogger(__name__)

Wanted = Mapping[str, tuple[Level | None, ...]]  # dotted keys, and the values of which a run needs one
Members = dict[RunFolder, RunRecord]

ANY = "any"
UNCALIBRATED_MEAN = (
    "The mean of these runs is not calibrated, and likely too unsure, since they stored no common validation "
    "images. The command ensemble calibrates it on a test set that fit_on names, and writes a checkpoint."
)
_FEWEST_TO_CALIBRATE = 0.5  # as a share of a run's validation images
_NAMED_BY_FOLDER = ("data.root", "data.extra", "data.synthetic")


@dataclass(frozen=True)
class Answers:
    """What all members said of some images."""

    images: pd.DataFrame  # image_id, group, label
    labels: NDArray[np.intp]
    probabilities: Floats  # [image, member, class]

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame], ids: pd.Index) -> "Answers":
        """Gather these images from each member's rows of predictions, whose index is the image's id."""
        rows = [table.loc[ids].reset_index() for table in tables]
        probabilities = np.stack([from_table(each)[1] for each in rows], axis=1)
        return cls(rows[0][["image_id", "group", "label"]], from_table(rows[0])[0], probabilities)

    def member_scores(self, weights: Floats) -> Floats:
        """Return each member's balanced accuracy, under one set of weights or several."""
        by_member = self.probabilities.swapaxes(0, 1)
        return np.array([balanced_accuracy(self.labels, own, weights) for own in by_member])

    def subset(self, keep: NDArray[np.bool_]) -> "Answers":
        return Answers(self.images[keep].reset_index(drop=True), self.labels[keep], self.probabilities[keep])


def predictions_table(
    test_set: str, images: pd.DataFrame, probabilities: Floats, classes: Sequence[str]
) -> pd.DataFrame:
    """Make the rows of `predictions.csv`, for a run or an ensemble."""
    table = images.assign(test_set=test_set)[["test_set", "image_id", "group", "label"]]
    return table.join(pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes]))


def find_members(study: Path, wanted: Wanted) -> Members:
    records = run_records(study)
    runs = {run: record for run, record in records.items() if record.settings.get("task") == "diagnosis"}
    if not runs:
        raise UserError(f"study={study} has no run of task=diagnosis. Give the folder that holds runs/.")
    if waiting := planned_runs(study) - {run.name for run in records}:
        log.warning("%d planned runs have not begun, and are left out: %s.", len(waiting), some_of(waiting))
    levels = {run: record.data_settings | record.settings for run, record in runs.items()}
    known = {*_NAMED_BY_FOLDER, *(key for each in levels.values() for key in each)}
    for key, values in wanted.items():
        if key not in known:
            raise UserError(f"No run has the key of where.{key}. They have {some_of(sorted(known), 60)}.")
        matching = [{run for run in runs if _matches(key, levels[run].get(key), value)} for value in values]
        if not all(matching):
            present = sorted({str(levels[run].get(key, "null")) for run in runs})
            raise UserError(
                f"where.{key}={values[matching.index(set())]} matches none of the runs that the other "
                f"filters leave. They have {some_of(present, 20)}."
            )
        runs = {run: record for run, record in runs.items() if run in set().union(*matching)}
    if unfinished := [run.name for run in runs if runs[run].status != "trained" or not runs[run].test_sets]:
        raise UserError(
            f"{len(unfinished)} of the {len(runs)} runs are not finished: {some_of(unfinished)}. "
            "Repeat the train command, or choose the others with +where.KEY=VALUE."
        )
    return runs


def read_answers(members: Members) -> tuple[dict[str, Answers], tuple[str, ...], list[str]]:
    """By test set; the classes; and sentences on what was left out."""
    tables = {run: scored_rows(run.read_table("predictions")) for run in members}
    kinds = {from_table(table)[2]: run.name for run, table in tables.items()}
    if len(kinds) > 1:
        found = " and ".join(f"{some_of(classes, 10)} ({name})" for classes, name in kinds.items())
        raise UserError(f"The runs have different classes: {found}. Choose some with +where.KEY=VALUE.")
    splits = pd.concat(run.read_table("split") for run in members)
    learnt = set(splits["image_id"][splits["split"].isin(["train", "validation"])])

    answers, notes = {}, []
    for name in dict.fromkeys(name for record in members.values() for name in record.test_sets):
        if lacking := [run.name for run, record in members.items() if name not in record.test_sets]:
            notes.append(f"Test set {name} is left out, since it was not scored by {some_of(lacking, 3)}.")
            continue
        parts = [table[table["test_set"] == name].set_index("image_id") for table in tables.values()]
        votes = pd.concat(part["label"] for part in parts).groupby("image_id").agg(["size", "nunique"])
        if len(disputed := votes.index[votes["nunique"] > 1]):
            raise UserError(
                f"The runs have different labels for {some_of(disputed)} in {name}, so they were not tested "
                "on the same data. Choose some with +where.KEY=VALUE."
            )
        shared = votes.index[votes["size"] == len(parts)]
        clean = shared[~_seen_in_training(name, shared, learnt, members)]
        if len(clean) < len(votes):
            notes.append(
                f"{len(votes) - len(clean)} of the {len(votes)} images of {name} are left out, since a run "
                "learnt from their lesions or has no prediction for them."
            )
        if len(clean):
            answers[name] = Answers.of(parts, clean)
    if not answers:
        key = "data.digest" if "data.digest" in differences(members.values()) else "data.split_seed"
        way_out = f"Take runs of one split: +where.{key}={next(iter(members.values())).resolved.get(key)}."
        raise UserError(" ".join([*notes, "No test image is left.", way_out]))
    return answers, next(iter(kinds)), notes


def shared_validation(runs: Sequence[RunFolder | None]) -> Answers | None:
    """Return the answers on the images that validated every run. Different folds have none."""
    tables = [run.whole_rows("validation") if run else pd.DataFrame() for run in runs]
    if any(table.empty for table in tables):
        return None
    tables = [table.set_index("image_id") for table in tables]
    ids = reduce(pd.Index.intersection, (table.index for table in tables))
    return Answers.of(tables, ids) if len(ids) >= _FEWEST_TO_CALIBRATE * min(map(len, tables)) else None


def _seen_in_training(test_set: str, ids: pd.Index, learnt: set[str], members: Members) -> NDArray[np.bool_]:
    """By id, where an id means the same image, and by the overlaps that the runs kept."""
    seen = {name for record in members.values() for name in record.test_sets[test_set].overlapping}
    in_archive = ids.map(isic_id).isin(set(map(isic_id, learnt)) - {""})
    return ids.isin(seen | learnt if test_set == HOLDOUT else seen) | in_archive


def _matches(key: str, level: Level | None, value: Level | None) -> bool:
    if value is None or level is None:
        return level is value
    name = data_name((Path(str(value)),)) if key in _NAMED_BY_FOLDER else None
    return value in (ANY, level) or str(level) in (str(value), name)
