"""`evaluate task=diagnosis`: tables of probabilities against the true labels."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.labels import read_labels
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import match_key
from lesion_agreement.scoring import diagnosis
from lesion_agreement.scoring.evaluators.summary import Evaluation, metadata_of
from lesion_agreement.scoring.evaluators.truth import SCORE_A_PART, rows_to_score, without_seen
from lesion_agreement.scoring.predictions.tables import find_table, read_probabilities, unweighted_images
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)


def measure(settings: EvaluateSettings) -> Evaluation:
    data = settings.data
    labelled, known = read_labels(data)
    listed, split = rows_to_score(labelled, settings.split, settings.ids)
    listed, seen = without_seen(listed, settings)
    unscored = {diagnosis.UNSCORED_IMAGE}.union(*(unweighted_images(root.expanduser()) for root in data.root))
    truth = listed[~listed["image_id"].isin(unscored)].reset_index(drop=True)
    if left_out := some_of(sorted(unscored.intersection(listed["image_id"]))):
        if truth.empty:
            raise UserError(
                f"There is only {left_out}, which the challenge gives no weight. Add other images."
            )
        log.info("Not scored, as the challenge gives them no weight: %s", left_out)

    paths = {role: find_table(path) for role, path in settings.folders().items()}
    tables = {role: _probabilities(path, truth, known) for role, path in paths.items()}
    found = dict.fromkeys(name for table in tables.values() for name in table)
    classes = [name for name in dict.fromkeys([*known, *found]) if name in found]
    rows = {}
    for role, path in paths.items():
        rows[role] = _rows(truth, tables[role].reindex(columns=classes, fill_value=0.0))
        if path.name == "predictions.csv" and (beside := path.with_name("probabilities.csv")).is_file():
            log.info("The calibration error and the Brier score are of %s.", beside)
            calibrated = _probabilities(beside, truth, known).reindex(columns=classes, fill_value=0.0)
            rows[role] = diagnosis.with_calibrated(rows[role], calibrated.to_numpy())

    facts: dict[str, dict] = {role: _facts(table, role) for role, table in rows.items()}
    facts["predictions"] |= {"classes": classes}
    return Evaluation(
        rows,
        diagnosis.table_scores,
        compared=["predicted", "correct", *(f"p_{name}" for name in classes)],
        known=metadata_of(truth, settings),
        split=split,
        seen=seen,
        synthetic=bool((truth["synthetic"] != "").any()),
        facts=facts,
        remark="For research only, not for diagnosing patients.",
    )


def _probabilities(path: Path, truth: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    """Read the file's probabilities, in the order of the truth's rows."""
    table = read_probabilities(path, classes)
    if lacking := [name for name in truth["label"].unique() if name not in table]:
        raise UserError(
            f"{path} has no column for {some_of(lacking)}, of which the truth has images. Add one, with "
            "zeros if the model lacks the class. To rename the truth's classes, set data.label_map=FILE."
        )
    positions = table.index.map(match_key).get_indexer(truth["image_id"].map(match_key))
    if len(missing := truth["image_id"][positions < 0]):
        raise UserError(
            f"{path} has no row for {len(missing)} of the {len(truth)} images: {some_of(missing, 20)}. Its "
            f"first row is of {table.index[0]}.\nNothing was scored, as leaving them out would flatter the "
            f"result. {SCORE_A_PART}"
        )
    if others := sorted(set(table.index.delete(positions)) - {diagnosis.UNSCORED_IMAGE}):
        log.info("%s: %d rows belong to no scored image: %s", path, len(others), some_of(others, 3))
    return table.iloc[positions].reset_index(drop=True)


def _rows(truth: pd.DataFrame, probabilities: pd.DataFrame) -> pd.DataFrame:
    predicted = np.array([*probabilities.columns, ""])[diagnosis.decisions(probabilities)]  # a tie is -1
    answers = truth[["image_id", "group", "label"]].assign(
        predicted=predicted, correct=predicted == truth["label"]
    )
    return answers.join(probabilities.add_prefix("p_"))


def _facts(rows: pd.DataFrame, role: str) -> dict[str, object]:
    counts = diagnosis.confusion_matrix(*diagnosis.from_table(rows)[:2])
    if ties := int(counts[:, -1].sum()):
        log.warning("%s: %d images have several most probable classes, which counts as wrong.", role, ties)
    return {"n_ties": ties, "confusion": counts.tolist()}
