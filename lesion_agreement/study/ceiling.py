"""The human ceiling of a segmentation study, from each run's `pairs.csv`."""

from dataclasses import dataclass

import pandas as pd

from lesion_agreement.errors import if_damaged, some_of
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.ceiling import ESTIMATES, human_ceiling, left_out_scores
from lesion_agreement.scoring.segmentation import OVERLAPS
from lesion_agreement.study.design import Design
from lesion_agreement.study.outcomes import describe
from lesion_agreement.study.results import Results
from lesion_agreement.tasks import POINTS, Outcome

_NAMES = ["configuration", "test_set", "annotator", "n_runs"]


@dataclass(frozen=True)
class Ceiling:
    measure: Outcome
    table: pd.DataFrame  # a row per configuration, test set and annotator, with differences in points
    lacking: list[str]  # runs that were scored on several masks without pairs


def study_ceiling(results: Results, design: Design) -> Ceiling:
    # No other has a meaning: the closest annotator flatters the model, and people give no probabilities.
    score = results.outcome if results.outcome in OVERLAPS else "jaccard"
    estimates, lacking = [], []
    for names, rows in design.stated.groupby(["configuration", "test_set"], sort=False):
        wanted = [row for row in rows.itertuples() if (test := results.test_of(row)) and test.several_masks]
        stored = {row.run: _stored_scores(results.folders[row.run], row.stored_name, score) for row in wanted}
        lacking += [run for run, scores in stored.items() if scores is None]
        if found := [scores for scores in stored.values() if scores is not None]:
            for annotator, *figures in human_ceiling(pd.concat(found)).itertuples(index=False):
                estimates.append([*names, annotator, len(found), *figures])
    table = pd.DataFrame(estimates, columns=[*_NAMES, *ESTIMATES])
    table[["difference", "low", "high"]] *= POINTS
    return Ceiling(describe(score), table, list(dict.fromkeys(lacking)))


def _stored_scores(folders: list[RunFolder], test_set: str, score: str) -> pd.DataFrame | None:
    """Return the left-out scores on one test set, or None if a run has no pairs for it."""
    if not all(folder.table_path("pairs").exists() for folder in folders):
        return None
    paths = some_of(folder.table_path("pairs") for folder in folders)
    with if_damaged(f"A table of pairs is damaged: {paths}. Restore it, or delete it."):
        pairs = pd.concat(folder.read_table("pairs") for folder in folders)
        return left_out_scores(own, score) if len(own := pairs[pairs["test_set"] == test_set]) else None
