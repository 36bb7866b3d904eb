"""Read one run's stored table, whichever its task, into scores per test and terms per image.

Not every outcome is a mean over images, but most are a function of such means. So the resampling of test
images draws each image's terms, and `from_means` then recomputes the outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.errors import UserError
from lesion_agreement.masks.overlap import dice, jaccard
from lesion_agreement.scoring import attributes, diagnosis
from lesion_agreement.scoring.segmentation import TEST_KEYS, image_scores, summary_scores
from lesion_agreement.study.outcomes import BASELINES, SEGMENTATION
from lesion_agreement.study.run_folder import RunFolder, RunRecord, Table


@dataclass(frozen=True)
class TestScores:
    """One run on one test set under one test conditioning."""

    summary: dict[str, float]  # every outcome of the task, and n_images
    terms: pd.DataFrame | None = None  # by image id; None where images cannot be resampled
    groups: dict[str, str] = field(default_factory=dict)  # by image id, where known
    parts: dict[str, float] = field(default_factory=dict)  # recall by class, or Jaccard by attribute
    several_masks: bool = False


def read_scores(folder: RunFolder, record: RunRecord, task: str, outcome: str) -> dict[tuple, TestScores]:
    """The tests in the record, by `TEST_KEYS`. The file may hold more after an interrupted scoring."""
    name, reader = _READERS[task]
    damaged = UserError(
        f"{name}.csv of {folder.path} is damaged or incomplete. Restore it, or move the run out of the study."
    )
    table, tests = folder.read_table(name), {}
    if task != SEGMENTATION:
        table["test_conditioning"] = "none"
    try:
        stored = table.groupby(TEST_KEYS)
        for test_set, test in record.test_sets.items():
            for conditioning in test.conditionings:
                rows = stored.get_group((test_set, conditioning))
                if not _is_whole(rows, task, test.n_images):
                    raise damaged
                tests[test_set, conditioning] = reader(rows, outcome)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged from error
    return tests


def from_means(outcome: str, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """The outcome, from the [..., term] means of the images' terms."""
    if outcome in ("pooled_jaccard", "pooled_dice"):
        return (jaccard if outcome == "pooled_jaccard" else dice)(*np.moveaxis(means, -1, 0))
    return diagnosis.mean_over_classes(means)  # of one term, for a plain mean


def _is_whole(rows: pd.DataFrame, task: str, n_images: int) -> bool:
    if task == "synthesis":
        return len(rows) == 1
    return rows["image_id"].nunique() == n_images and (task != "diagnosis" or len(rows) == n_images)


def _groups(rows: pd.DataFrame) -> dict[str, str]:
    return dict(rows.loc[rows["group"] != "", ["image_id", "group"]].to_numpy().tolist())


def _segmentation(counts: pd.DataFrame, outcome: str) -> TestScores:
    images = image_scores(counts)
    summary = summary_scores(images).drop(columns=TEST_KEYS).to_dict("records")[0]
    terms = images.set_index("image_id")[[outcome]] if outcome in images else None
    return TestScores(summary, terms, _groups(counts), several_masks=len(counts) > len(images))


def _diagnosis(predictions: pd.DataFrame, outcome: str) -> TestScores:
    predictions = diagnosis.scored_rows(predictions)
    labels, probabilities, classes = diagnosis.from_table(predictions)
    scores = diagnosis.table_scores(predictions, np.ones(len(labels)))
    right = (diagnosis.decisions(probabilities) == labels).astype(float)[:, None]
    # An image is a term of its own class only, so that each column's mean is a recall.
    by_class = np.where(np.eye(len(classes), dtype=bool)[labels], right, np.nan)
    terms = {"balanced_accuracy": by_class, "accuracy": right}.get(outcome)
    return TestScores(
        {name: float(score) for name, score in scores.items()} | {"n_images": len(labels)},
        None if terms is None else pd.DataFrame(terms, predictions["image_id"]),
        _groups(predictions),
        {name: float(scores[f"recall_{name}"]) for name in classes},
    )


def _attributes(counts: pd.DataFrame, _: str) -> TestScores:
    terms = pd.DataFrame(attributes.pixel_shares(counts), counts["image_id"]).groupby(level=0).sum()
    summary = {
        "pooled_jaccard": float(attributes.pooled_jaccard(counts)),
        "pooled_dice": float(attributes.pooled_dice(counts)),
        "n_images": len(terms),
    }
    return TestScores(summary, terms, _groups(counts), attributes.jaccard_by_attribute(counts))


def _synthesis(distances: pd.DataFrame, _: str) -> TestScores:
    row = distances.iloc[0].replace("", np.nan)  # a test set of one image has no distance
    summary = {name: float(row[name]) for name in ("distance", *BASELINES) if name in row}
    return TestScores(summary | {"n_images": int(row["n_images"])})


_READERS: dict[str, tuple[Table, Callable[[pd.DataFrame, str], TestScores]]] = {
    SEGMENTATION: ("counts", _segmentation),
    "diagnosis": ("predictions", _diagnosis),
    "attributes": ("counts", _attributes),
    "synthesis": ("distances", _synthesis),
}
