"""Which images are scored. The truth is read as training reads it, but the images may be absent."""

import logging
from pathlib import Path

import pandas as pd

from lesion_agreement.data.dataset import filtered, with_enough_masks
from lesion_agreement.data.id_lists import read_ids
from lesion_agreement.data.manifest import load_manifest
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of

log = logging.getLogger(__name__)

SCORE_A_PART = "To score a part of the data, set split= or ids=FILE."


def load_truth(data: DataSettings, split: str | None, ids: Path | None) -> tuple[pd.DataFrame, str]:
    """The manifest's rows that are to be scored, and the name of their split."""
    rows = load_manifest(data, need_images=False)
    rows = rows.sort_values(["image_id", "annotator", "mask"], ignore_index=True)
    rows, split = rows_to_score(rows, split, ids)
    return with_enough_masks(filtered(rows, data), data), split


def rows_to_score(rows: pd.DataFrame, split: str | None, ids: Path | None) -> tuple[pd.DataFrame, str]:
    """The predictions have no say in this, or leaving a hard image out would raise the score."""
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
