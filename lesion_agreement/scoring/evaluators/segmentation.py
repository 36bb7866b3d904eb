"""`evaluate task=segmentation`: scores per image from the measurements per mask, and the human ceiling."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import filtered, with_enough_masks
from lesion_agreement.data.decisions.loading import Reviewed, load_reviewed
from lesion_agreement.data.settings import default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.test_sets import draft_note, warn_of_reviewed_drafts
from lesion_agreement.errors import UserError, counted
from lesion_agreement.ingest.manifest import load_manifest
from lesion_agreement.ingest.names import UNREVIEWED
from lesion_agreement.ingest.questions import ask
from lesion_agreement.io.problems import BadFile
from lesion_agreement.io.tables import bare_name
from lesion_agreement.masks import contrast
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.overlap import recall
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import read_image
from lesion_agreement.scoring.ceiling import PAIR_COLUMNS, human_ceiling, left_out_scores
from lesion_agreement.scoring.counting import DrawMask, OutlineScores, score_masks, score_pairs
from lesion_agreement.scoring.evaluators.measurements import (
    Record,
    how_read,
    measure_folders,
    read_truth,
    reading_counts,
)
from lesion_agreement.scoring.evaluators.summary import Evaluation, Example, metadata_of
from lesion_agreement.scoring.evaluators.truth import after_review, rows_to_score, without_seen
from lesion_agreement.scoring.intervals import Floats
from lesion_agreement.scoring.predictions.folders import PredictionFolder
from lesion_agreement.scoring.segmentation import OVERLAPS, lesion_shares, with_overlap_scores
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.scoring.subgroups import CONTRAST, SIZE, subgroup_columns

log = logging.getLogger(__name__)

METRICS = (*OVERLAPS, "sensitivity", "specificity", "accuracy", "hd95", "assd")
BEST = tuple(f"best_{name}" for name in METRICS)
OF_SETS = OutlineScores._fields
SCORES = [*METRICS, *BEST, *OF_SETS]
_WORST_SHOWN, _PICTURE_SIDE = 8, 320
_ABOVE_THE_CEILING = "\nA model that learnt the annotators' average can beat each without being more correct."


def measure(settings: EvaluateSettings) -> Evaluation:
    data = settings.data
    reviewed = _reviewed(settings)
    ask(reviewed.before.split_questions if reviewed else ())
    truth = reviewed.before.manifest if reviewed else load_manifest(data, need_images=False)
    truth = truth.sort_values(["image_id", "annotator", "mask"], ignore_index=True)
    truth, split = rows_to_score(truth, settings.split, settings.ids)
    truth, review_facts = with_enough_masks(filtered(truth, data), data), dict[str, object]()
    if reviewed:
        truth, review_facts = after_review(truth, reviewed.review)
    if (is_draft := (truth["origin"] == UNREVIEWED).to_numpy()).any():
        log.warning("%s", draft_note(is_draft))
    truth, seen = without_seen(truth[~is_draft], settings)
    warn_of_reviewed_drafts(truth["origin"], "the truth")
    known = metadata_of(truth, settings)
    # A wrong `by` stops here, before any mask is read.
    subgroup_columns(settings.by, [*known, SIZE, CONTRAST] if any(truth["image"]) else [*known, SIZE])
    masks, skipped, folders = measure_folders(truth, settings, partial(_score_image, settings=settings))
    rows = {role: scores_by_image(table) for role, table in masks.groupby("role")}
    images = rows["predictions"]

    facts = reading_counts(rows, settings)
    facts["predictions"]["n_masks"] = int(images["n_masks"].sum())
    if settings.baseline:
        gain = images["jaccard"] - rows["baseline"]["jaccard"]
        facts["difference"] = {"n_better": int((gain > 0).sum()), "n_worse": int((gain < 0).sum())}
    ours = masks[masks["role"] == "predictions"]
    known[SIZE] = lesion_shares(ours).groupby(ours["image_id"]).mean().fillna(0)
    if CONTRAST in ours:
        known[CONTRAST] = ours.groupby("image_id")[CONTRAST].first()
    worst = images.nsmallest(_WORST_SHOWN, "jaccard")["image_id"].tolist()
    of_worst = [ours[ours["image_id"] == image_id].to_dict("records") for image_id in worst]
    examples = on_all_cores(partial(_example, folder=folders["predictions"]), of_worst, "Drawing")
    if len(ceiling := _ceiling(ours, settings.seed)):
        facts["predictions"]["ceiling"] = ceiling.replace(np.nan, None).to_dict("records")[0]
    has_outlines = any(folder.outlines for folder in folders.values())
    return Evaluation(
        rows,
        mean_scores,
        compared=SCORES,
        known=known,
        split=split,
        seen=seen | review_facts,
        synthetic=bool((masks["synthetic"] != "").any()),
        skipped=skipped,
        facts=facts,
        unshown=(BEST if images["n_masks"].max() == 1 else ()) + (() if has_outlines else OF_SETS),
        ceiling=ceiling,
        remark=_ceiling_remark(facts["predictions"]["ceiling"]) if len(ceiling) else "",
        worst=dict(zip(worst, examples, strict=True)),
    )


def _score_image(
    rows: Sequence[Record], masks: Sequence[DrawMask], truths: Sequence[Mask], settings: EvaluateSettings
) -> list[Record]:
    """Score one image. Its first row also gets the pairs for the human ceiling, and the lesion's contrast."""
    scores: list[Record] = [*score_masks(masks, truths)]
    if rows[0]["role"] == "predictions":
        scores[0]["pairs"] = score_pairs(masks[0], truths, [row["annotator"] for row in rows])
        if CONTRAST in map(bare_name, settings.by):
            pixels = _pixels(rows[0]["image"], contrast.SIDE)
            scores[0][CONTRAST] = np.nan if pixels is None else contrast.lesion_contrast(pixels, truths)
    return scores


def _example(rows: Sequence[Record], folder: PredictionFolder) -> Example:
    side, truths = _PICTURE_SIDE, [read_truth(row, folder.settings) for row in rows]
    if (pixels := _pixels(rows[0]["image"], side)) is None:
        pixels = np.full((side, side, 3), 64, np.uint8)
    prediction = folder.read(rows[0]["image_id"], truths[0].image)[0]
    return pixels, [resize_mask(true.lesion, side, side) for true in truths], prediction.at(side, side)


def _pixels(image: str, side: int) -> NDArray[np.uint8] | None:
    """Read an image if it is there and sound. The scores do not need it."""
    with suppress(BadFile):
        return read_image(image, side).pixels if image else None
    return None


def _reviewed(settings: EvaluateSettings) -> Reviewed | None:
    """Load the data with its review, if it has one. A review needs the images too."""
    if not settings.data.is_reviewed:
        return None
    keys = SplitDataSettings(**settings.data.unfiltered().model_dump() | {"min_masks": 1})
    try:
        return load_reviewed(keys, settings.cache_dir or default_cache_dir(), masks_optional=True)
    except UserError as error:
        if (load_manifest(keys, need_images=False)["image"] != "").any():
            raise
        raise UserError(
            "data.decisions and data.corrections need the images beside the true masks: "
            "'data.root=[IMAGES,MASKS]'."
        ) from error


def scores_by_image(masks: pd.DataFrame) -> pd.DataFrame:
    """Return a row per image: means over its masks, and as `best_*` the scores on its best mask."""
    tp, fp, fn, tn = (masks[count] for count in ("tp", "fp", "fn", "tn"))
    masks = with_overlap_scores(masks).assign(
        sensitivity=recall(tp, fn),
        specificity=recall(tn, fp),
        accuracy=recall(tp + tn, fp + fn),
    )
    images = masks.groupby("image_id")
    best = masks.loc[images["jaccard"].idxmax()].set_index("image_id")
    scores = images[list(METRICS)].mean().join(best[list(METRICS)].add_prefix("best_"))
    reading = how_read(best.assign(resized=images["resized"].any()))
    about = {"n_masks": images.size(), "group": best["group"], **reading, "best_mask": best["mask"]}
    return scores.join(best[list(OF_SETS)]).assign(**about).reset_index()


def mean_scores(images: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    means = weights @ images[SCORES].to_numpy(float) / weights.sum(axis=1, keepdims=True)
    return dict(zip(SCORES, means.T, strict=True))


def _ceiling(masks: pd.DataFrame, seed: int) -> pd.DataFrame:
    images = masks[["image_id", "group", "pairs"]].dropna().to_numpy().tolist()
    pairs = [(image_id, group, *pair) for image_id, group, found in images for pair in found]
    table = pd.DataFrame(pairs, columns=["image_id", "group", *PAIR_COLUMNS])
    return human_ceiling(left_out_scores(table), seed) if pairs else pd.DataFrame()


def _ceiling_remark(row: dict[str, Any]) -> str:
    verdict, ends = "There are too few cases to compare the predictions with a person", ""
    if row["low"] is not None:
        words = "better than" if row["low"] > 0 else "worse than" if row["high"] < 0 else "about as well as"
        verdict = f"The predictions match the annotators {words} these match each other"
        ends = f" [{row['low']:+.3f}, {row['high']:+.3f}]"
    return (
        f"{verdict}. On {counted(row['n_images'], 'image')} with several masks, their Jaccard is "
        f"{row['model']:.3f} and an annotator's {row['human']:.3f}: {row['difference']:+.3f}{ends}."
    ) + (_ABOVE_THE_CEILING if row["difference"] > 0 else "")
