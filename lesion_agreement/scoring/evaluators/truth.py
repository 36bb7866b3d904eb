"""Which images are scored: a part of the truth, less those that a model was trained or validated on."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.decisions.changes import Review
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.cases import PAIRS_SHOWN, CaseGraph
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen, fingerprints_of_files, seen_behind
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.id_lists import read_ids
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)

SCORE_A_PART = "To score a part of the data, set split= or ids=FILE."


def without_predictions_in(data: DataSettings, scored: Collection[Path]) -> DataSettings:
    """Keep the folders and tables that are scored out of the truth, though they may lie among it."""
    for path in scored:
        if any(root.expanduser().absolute() in path.parents for root in data.root):
            log.info("%s lies within data.root. It is scored, and so does not count as truth.", path)
    return data.model_copy(update={"ignore": (*data.ignore, *map(str, scored))})


def rows_to_score(rows: pd.DataFrame, split: str | None, ids: Path | None) -> tuple[pd.DataFrame, str]:
    """Choose the rows and name their split. The predictions have no say, or hard images could be left out."""
    named = [name for name in ("test", "validation", "train") if (rows["split"] == name).any()]
    if split is None:
        split = named[0] if named and named[0] != "train" and not ids else "all"
    if split != "all":
        if split not in named:
            raise UserError(f"split={split}, but the data has only: {', '.join([*named, 'all'])}.")
        rows = rows[rows["split"] == split]
        log.info("Scoring the data's %s split; split= chooses another, or all.", split)
    if ids:
        wanted = read_ids(ids.expanduser())
        if absent := sorted(wanted - set(rows["image_id"])):
            raise UserError(f"{ids} lists {some_of(absent)}, which the data (split={split}) does not hold.")
        rows = rows[rows["image_id"].isin(wanted)]
    return rows, split


def after_review(rows: pd.DataFrame, review: Review) -> tuple[pd.DataFrame, dict[str, object]]:
    """Return the truth's rows as the review leaves them, and the summary's facts on it."""
    after, counts = review.rows_after(rows)
    if after.empty:
        raise UserError("data.decisions leaves no image to score. A redo counts as a drop until redrawn.")
    facts = {f"n_masks_{outcome}": counts[outcome] for outcome in ("corrected", "dropped", "waiting")}
    n_images = rows["image_id"].nunique()
    if lost := n_images - after["image_id"].nunique():
        risk = "If they are the hard ones, the scores rise."
        log.warning("The decisions leave out %d of the %d images. %s", lost, n_images, risk)
    return after, {"review": facts | {"n_images_left_out": lost}}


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
    """Read the records of seen images behind a table, or behind a folder and its subfolders."""
    files = path.rglob(SEEN_FILE.format(task)) if path.is_dir() else ()
    folders = sorted({path if path.is_dir() else path.parent, *(file.parent for file in files)})
    return [record for folder in folders if (record := seen_behind(folder, task))]


def _find(record: Seen, images: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Flag the `images` that are of a seen case, and give the reason for the first few."""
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
