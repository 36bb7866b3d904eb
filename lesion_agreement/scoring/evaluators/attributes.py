"""`evaluate task=attributes`: folders of attribute masks against the true masks that are known."""

import logging

import numpy as np
import pandas as pd

from lesion_agreement.data.attributes.files import ATTRIBUTES, find_attribute_files
from lesion_agreement.ingest.listing import file_name
from lesion_agreement.ingest.names import frame_of
from lesion_agreement.masks.overlap import jaccard
from lesion_agreement.scoring.attributes import COUNTS, pooled_dice, pooled_jaccard
from lesion_agreement.scoring.evaluators.measurements import how_read, measure_folders, reading_counts
from lesion_agreement.scoring.evaluators.summary import Evaluation, metadata_of
from lesion_agreement.scoring.evaluators.truth import rows_to_score, without_seen
from lesion_agreement.scoring.intervals import Floats
from lesion_agreement.scoring.settings import EvaluateSettings

log = logging.getLogger(__name__)


def measure(settings: EvaluateSettings) -> Evaluation:
    images, split = rows_to_score(find_attribute_files(settings.data), settings.split, settings.ids)
    images, seen = without_seen(images, settings)
    truth, possible = _known_masks(images), len(images) * len(ATTRIBUTES)
    if unknown := possible - len(truth):
        log.info("%d of %d true masks have no file. They are unknown, and not scored.", unknown, possible)
    masks, skipped, _ = measure_folders(truth, settings)
    rows = {role: _rows(table) for role, table in masks.groupby("role")}

    facts = reading_counts(rows, settings)
    counts = rows["predictions"]["attribute"].value_counts().reindex(ATTRIBUTES, fill_value=0)
    for role, table in rows.items():
        facts[role]["jaccard"] = float(pooled_jaccard(table))  # under the name that the challenge gives it
    facts["predictions"] |= {"n_masks": int(counts.sum()), "n_unknown": unknown, "masks": counts.to_dict()}
    shown = set(rows["predictions"].query("tp + fn > 0")["attribute"])
    absent = [name for name in ATTRIBUTES if counts[name] and name not in shown]  # finding nothing scores 1
    return Evaluation(
        rows,
        _scores,
        compared=[*COUNTS, "jaccard"],
        known=metadata_of(images, settings),
        split=split,
        seen=seen,
        synthetic=bool((masks["synthetic"] != "").any()),
        skipped=skipped,
        facts=facts,
        unshown=(*(f"dice_{name}" for name in ATTRIBUTES), *(f"jaccard_{name}" for name in absent)),
        remark=f"No true mask shows {' or '.join(absent).replace('_', ' ')}." if absent else "",
    )


def _known_masks(images: pd.DataFrame) -> pd.DataFrame:
    """List the masks as a manifest would. Each has a prediction of its own, so it counts as an image."""
    facts = ["image_id", "image", "group", "split", "synthetic"]
    masks = images[[*facts, *ATTRIBUTES]].melt(facts, ATTRIBUTES, "attribute", "mask")
    masks = masks[masks["mask"] != ""].sort_values("image_id", kind="stable", ignore_index=True)
    return masks.assign(
        owner=masks["image_id"],
        image_id=masks["image_id"] + "_attribute_" + masks["attribute"],
        frame=[frame_of(file_name(path)) for path in masks["mask"]],
        root="attribute masks",
        region="",
        annotator="",
    )


def _rows(masks: pd.DataFrame) -> pd.DataFrame:
    rows = masks[["owner", "group", "attribute", *COUNTS]]
    rows = rows.assign(
        jaccard=jaccard(rows["tp"], rows["fp"], rows["fn"]), **how_read(masks), mask=masks["mask"]
    )
    return rows.rename(columns={"owner": "image_id"}).reset_index(drop=True)


def _scores(counts: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    scores = {"pooled_jaccard": pooled_jaccard(counts, weights), "pooled_dice": pooled_dice(counts, weights)}
    for name in ATTRIBUTES:
        own = (counts["attribute"] == name).to_numpy()
        rows, drawn = counts[own], weights[:, own]
        true = (rows["tp"] + rows["fn"]).to_numpy()
        is_scored = drawn @ true > 0 if true.any() else drawn.any(axis=1)  # a resample may lack a rare one
        for score, pooled in ("jaccard", pooled_jaccard), ("dice", pooled_dice):
            scores[f"{score}_{name}"] = np.where(is_scored, pooled(rows, drawn), np.nan)
    return scores
