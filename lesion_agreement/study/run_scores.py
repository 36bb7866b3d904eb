"""Read one run's stored table, whichever its task, into scores per test and terms per image.

Not every outcome is a mean over images, but most are a function of such means. So the resampling of test
images draws each image's terms, and `from_means` then recomputes the outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.errors import UserError, if_damaged
from lesion_agreement.masks.overlap import dice, jaccard
from lesion_agreement.runs.folder import RunFolder, RunRecord
from lesion_agreement.scoring import attributes, diagnosis
from lesion_agreement.scoring.class_calibration import calibrated
from lesion_agreement.scoring.segmentation import TEST_KEYS, image_scores, summary_scores
from lesion_agreement.study.outcomes import BASELINES
from lesion_agreement.tasks import TASKS


@dataclass(frozen=True)
class TestScores:
    """One run on one test set under one test conditioning."""

    n_stored: int  # the images in the file, to check it by
    summary: dict[str, float]  # every outcome, n_images, and recall by class or Jaccard by attribute
    terms: pd.DataFrame | None = None  # by image id; None where images cannot be resampled
    groups: dict[str, str] = field(default_factory=dict)  # by image id, where known
    several_masks: bool = False
    sizes: pd.Series | None = None  # by image id, the lesion's share of the frame


Tests = dict[tuple[str, str], TestScores]  # by TEST_KEYS


def score_rows(folder: RunFolder, task: str) -> pd.DataFrame:
    """Read the run's table of scores, and add a classifier's calibrated probabilities."""
    rows = folder.read_table(TASKS[task].score_table)
    if task != "diagnosis" or (calibration := folder.calibration()) is None:
        return rows
    return diagnosis.with_calibrated(rows, calibrated(diagnosis.from_table(rows)[1][:, None], [calibration]))


def read_scores(folder: RunFolder, record: RunRecord, task: str, outcome: str) -> Tests:
    """Read the scores of the tests in the record. The file may hold more after an interrupted scoring."""
    name, reader = TASKS[task].score_table, TASKS[task].load("score_reader")
    damaged = (
        f"{name}.csv of {folder.path} is damaged or incomplete. Restore it, or move the run out of the study."
    )
    sizes = {(key, c): test.n_images for key, test in record.test_sets.items() for c in test.conditionings}
    with if_damaged(damaged):
        stored = reader(score_rows(folder, task), outcome)
        if any(stored[test].n_stored != n_images for test, n_images in sizes.items()):
            raise UserError(damaged)
    return {test: stored[test] for test in sizes}


def from_means(outcome: str, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Compute the outcome from the [..., term] means of the images' terms, averaging several models."""
    if outcome in ("pooled_jaccard", "pooled_dice"):
        counts = np.moveaxis(means.reshape(*means.shape[:-1], -1, 3), -1, 0)
        return (jaccard if outcome == "pooled_jaccard" else dice)(*counts).mean(axis=-1)
    return diagnosis.mean_over_classes(means)  # of one term, for a plain mean


def _groups(rows: pd.DataFrame) -> dict[str, str]:
    return dict(rows.loc[rows["group"] != "", ["image_id", "group"]].to_numpy().tolist())


def segmentation_scores(counts: pd.DataFrame, outcome: str) -> Tests:
    images = image_scores(counts)
    summaries = summary_scores(images).set_index(TEST_KEYS).to_dict("index")
    groups = {name: _groups(rows) for name, rows in counts[counts["group"] != ""].groupby("test_set")}
    return {
        test: TestScores(
            len(rows),
            summaries[test],
            rows[[outcome]] if outcome in rows else None,
            groups.get(test[0], {}),
            several_masks=rows["n_masks"].max() > 1,
            sizes=rows["size"],
        )
        for test, rows in images.set_index("image_id").groupby(TEST_KEYS, sort=False)
    }


def _by_test_set(read: Callable[[pd.DataFrame, str], TestScores]) -> Callable[[pd.DataFrame, str], Tests]:
    return lambda table, outcome: {
        (name, "none"): read(rows, outcome) for name, rows in table.groupby("test_set")
    }


@_by_test_set
def diagnosis_scores(stored: pd.DataFrame, outcome: str) -> TestScores:
    predictions = diagnosis.scored_rows(stored)
    labels, probabilities, classes = diagnosis.from_table(predictions)
    scores = diagnosis.table_scores(predictions)
    right = (diagnosis.decisions(probabilities) == labels).astype(float)[:, None]
    # An image is a term of its own class only, so that each column's mean is a recall.
    by_class = np.where(np.eye(len(classes), dtype=bool)[labels], right, np.nan)
    terms = {"balanced_accuracy": by_class, "accuracy": right}.get(outcome)
    return TestScores(
        len(stored),
        {name: float(score) for name, score in scores.items()} | {"n_images": len(labels)},
        None if terms is None else pd.DataFrame(terms, predictions["image_id"]),
        _groups(predictions),
    )


@_by_test_set
def attribute_scores(counts: pd.DataFrame, _: str) -> TestScores:
    terms = pd.DataFrame(attributes.pixel_shares(counts), counts["image_id"]).groupby(level=0).sum()
    summary = {f"jaccard_{name}": score for name, score in attributes.jaccard_by_attribute(counts).items()}
    summary["pooled_jaccard"] = float(attributes.pooled_jaccard(counts))
    summary["pooled_dice"] = float(attributes.pooled_dice(counts))
    return TestScores(len(terms), summary | {"n_images": len(terms)}, terms, _groups(counts))


@_by_test_set
def synthesis_scores(distances: pd.DataFrame, _: str) -> TestScores:
    row = distances.iloc[0].replace("", np.nan)  # a test set of one image has no distance
    summary = {name: float(row[name]) for name in ("distance", *BASELINES) if name in row}
    n_images = int(row["n_images"])
    return TestScores(n_images, summary | {"n_images": n_images})
