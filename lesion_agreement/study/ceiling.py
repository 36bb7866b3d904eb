"""The human ceiling of a segmentation study, from each run's `pairs.csv`."""

from dataclasses import dataclass

import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.ceiling import ESTIMATES, human_ceiling, left_out_scores
from lesion_agreement.study.design import Design
from lesion_agreement.study.outcomes import describe
from lesion_agreement.study.results import Results
from lesion_agreement.tasks import POINTS, Outcome

# The others have no meaning here: best-of-annotators flatters the model, and a person has no probabilities.
_SCORES = ("jaccard", "thresholded_jaccard", "dice")
_NAMES = ["configuration", "test_set", "annotator", "n_runs"]


@dataclass(frozen=True)
class Ceiling:
    measure: Outcome
    table: pd.DataFrame  # a row per configuration, test set and annotator, with differences in points
    lacking: list[str]  # runs that were scored on several masks without pairs


def study_ceiling(results: Results, design: Design) -> Ceiling:
    score = results.outcome if results.outcome in _SCORES else _SCORES[0]
    tests = design.rows[design.rows["test_conditioning"] == design.test_conditionings[0]]
    found: dict[tuple[str, str], list[pd.DataFrame]] = {}
    lacking = []
    for run, rows in tests.groupby("run", sort=False):
        wanted = [row for row in rows.itertuples() if (test := results.test_of(row)) and test.several_masks]
        stored = _stored_scores(results.folders[run], score) if wanted else {}
        for row in wanted:
            if row.stored_name in stored:
                key = design.configurations[run], row.test_set
                found.setdefault(key, []).append(stored[row.stored_name])
            else:
                lacking.append(run)

    estimates = [
        row | {"configuration": configuration, "test_set": test_set, "n_runs": len(of_runs)}
        for (configuration, test_set), of_runs in found.items()
        for row in human_ceiling(pd.concat(of_runs)).to_dict("records")
    ]
    table = pd.DataFrame(estimates, columns=[*_NAMES, *ESTIMATES])
    table[["difference", "low", "high"]] *= POINTS
    return Ceiling(describe(score), table, list(dict.fromkeys(lacking)))


def _stored_scores(folders: list[RunFolder], score: str) -> dict[str, pd.DataFrame]:
    """Return the left-out scores by test set, or none if a folder lacks `pairs.csv`."""
    if not all(folder.table_path("pairs").exists() for folder in folders):
        return {}
    try:
        pairs = pd.concat(folder.read_table("pairs") for folder in folders)
        return {str(name): left_out_scores(rows, score) for name, rows in pairs.groupby("test_set")}
    except (KeyError, TypeError, ValueError) as error:
        paths = some_of(folder.table_path("pairs") for folder in folders)
        raise UserError(f"A table of pairs is damaged: {paths}. Restore it, or delete it.") from error
