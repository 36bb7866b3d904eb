"""Keeps the images that a model was trained or validated on out of its scores."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.splits.cases import PAIRS_SHOWN, CaseGraph
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen, fingerprints_of_files, read_seen
from lesion_agreement.errors import UserError
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)


def without_seen(rows: pd.DataFrame, settings: EvaluateSettings) -> tuple[pd.DataFrame, dict[str, object]]:
    """Apply `overlap` to the truth's rows. Also returns the summary's facts on it."""
    images = rows.drop_duplicates("image_id").reset_index(drop=True)
    seen, complete = np.zeros(len(images), bool), True
    for role, path in settings.folders().items():
        records = _records(path, settings.task)
        if not records or not all(record.complete for record in records):
            complete = False
            known = (
                "some are known only by name, or not at all" if records else "nothing says which they were"
            )
            log.info("%s=%s may have been trained on images that are scored here: %s.", role, path, known)
        for record in records:
            found, examples = _find(record, images)
            if found.any() and settings.overlap == "stop":
                raise UserError(_message(f"{role}={path}", found, examples))
            seen |= found
    facts: dict[str, object] = {"n_seen": int(seen.sum()), "seen_is_known": complete}
    if seen.any():
        done = "They are left out" if settings.overlap == "drop" else "They flatter the scores"
        log.warning(
            "A model saw %d of the %d images, or their lesion or patient. %s.", seen.sum(), len(seen), done
        )
    if settings.overlap == "drop":
        if seen.all():
            raise UserError("overlap=drop leaves no image to score. Give data that the model has not seen.")
        rows = rows[~rows["image_id"].isin(images["image_id"][seen])]
    return rows, facts


def _records(path: Path, task: str) -> list[Seen]:
    """Predictions may lie in subfolders of `path`. A table or `probabilities/` lies beside its record."""
    top = path.parent if path.is_file() or path.name == "probabilities" else path
    files = path.rglob(SEEN_FILE.format(task)) if path.is_dir() else ()
    folders = sorted({top, *(file.parent for file in files)})
    return [record for folder in folders if (record := read_seen(folder, task))]


def _find(record: Seen, images: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Which of `images` are of a seen case, and why for the first few."""
    predicted = {name.casefold(): found for name, found in record.predicted.items()}
    verdicts = images["image_id"].str.casefold().map(predicted)
    # The pictures that predict compared need not be read again.
    own = fingerprints_of_files(images.assign(image=images["image"].where(verdicts.isna(), "")), {})
    graph = CaseGraph([own, record.images])
    cases, seen = graph.by_set()
    direct = verdicts.eq(True).to_numpy()
    found = np.isin(cases, [*seen, *cases[direct]])
    targets = [*np.flatnonzero(direct), *range(len(images), len(graph.cases))]
    examples = [
        images["image_id"][row] + ("" if direct[row] else f" ({graph.nearest(row, targets)[1]})")
        for row in np.flatnonzero(found)[:PAIRS_SHOWN]
    ]
    return found, examples


def _message(source: str, found: np.ndarray, examples: list[str]) -> str:
    more = f" and {found.sum() - len(examples)} more" if found.sum() > len(examples) else ""
    drop = "" if found.all() else f"  overlap=drop    (score only the other {(~found).sum()})\n"
    return (
        f"The model of {source} was trained or validated on {found.sum()} of the {len(found)} images, or on "
        f"their lesion or patient, which flatters the scores:\n  {', '.join(examples)}{more}\n"
        f"Give other data, or choose; summary.json records it:\n{drop}"
        "  overlap=keep    (score all, as for a published split, or where equal names mean different cases)"
    )
