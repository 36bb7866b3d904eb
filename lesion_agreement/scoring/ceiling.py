"""The human ceiling: each annotator, and the model, scored against the same remaining masks."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.overlap import confusion_counts
from lesion_agreement.scoring.intervals import bootstrap_means, cases_of
from lesion_agreement.scoring.segmentation import with_overlap_scores

ALL_ANNOTATORS = "(all)"
MIN_CASES = 10  # with fewer, a percentile bootstrap is far too narrow
PAIR_COLUMNS = [
    *("mask", "annotator", "other", "same_annotator"),
    *("tp", "fp", "fn", "model_tp", "model_fp", "model_fn"),
]
ESTIMATES = ["n_images", "human", "model", "difference", "low", "high"]


def pair_counts(masks: Sequence[Mask], annotators: Sequence[str], prediction: Mask) -> list[tuple]:
    """Rows of `PAIR_COLUMNS` for one image: each `mask`, and the prediction, against each `other` mask.

    All have one shape. An unknown annotator is "". One mask gives no row.
    """
    model = [confusion_counts(prediction, mask)[:3] for mask in masks]
    rows = []
    for a, b in permutations(range(len(masks)), 2):
        same = annotators[a] == annotators[b] != ""
        rows.append((a, annotators[a], b, same, *confusion_counts(masks[a], masks[b])[:3], *model[b]))
    return rows


def left_out_scores(pairs: pd.DataFrame, score: str = "jaccard") -> pd.DataFrame:
    """A row per image and mask: its mean score (`human`) and the `model`'s against the remaining masks.

    `pairs` has `image_id`, `group` and `PAIR_COLUMNS`. A named annotator's own further masks do not
    remain, since agreeing with oneself is easier. `score` is `jaccard`, `thresholded_jaccard` or `dice`.
    """
    pairs = pairs[~pairs["same_annotator"].astype(bool)]
    model = pd.DataFrame({count: pairs[f"model_{count}"] for count in ("tp", "fp", "fn")})
    scores = pairs.assign(human=with_overlap_scores(pairs)[score], model=with_overlap_scores(model)[score])
    return scores.groupby(["image_id", "group", "mask", "annotator"])[["human", "model"]].mean().reset_index()


def human_ceiling(scores: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """A row for `ALL_ANNOTATORS`, then one per named annotator, from the rows of `left_out_scores`.

    Every image counts once; rows of several runs on one image are averaged. `difference` is `model` minus
    `human`, with a paired 95% bootstrap interval (`low`, `high`) where there are `MIN_CASES` cases.
    """
    if scores.empty:
        return pd.DataFrame(columns=["annotator", *ESTIMATES])
    parts = [(ALL_ANNOTATORS, scores), *scores[scores["annotator"] != ""].groupby("annotator")]
    rows = []
    for annotator, part in parts:
        images = part.groupby(["image_id", "group"])[["human", "model"]].mean().reset_index()
        differences, cases = images["model"] - images["human"], cases_of(images)
        ends = np.full(2, np.nan)
        if cases.max() + 1 >= MIN_CASES:
            drawn = bootstrap_means(differences.to_numpy()[:, None], np.random.default_rng(seed), cases)
            ends = np.percentile(drawn, [2.5, 97.5])
        rows.append([annotator, len(images), *images[["human", "model"]].mean(), differences.mean(), *ends])
    return pd.DataFrame(rows, columns=["annotator", *ESTIMATES])
