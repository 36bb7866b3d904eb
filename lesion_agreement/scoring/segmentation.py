"""Segmentation scores from a run's `counts.csv`, which has a row per mask."""

import numpy as np
import pandas as pd

from lesion_agreement.masks.overlap import dice, jaccard
from lesion_agreement.tasks import MEASURED

TEST_KEYS = ["test_set", "test_conditioning"]
CHALLENGE_THRESHOLD = 0.65
_AUTHORS_TEST_BATCH = 16


def with_overlap_scores(counts: pd.DataFrame) -> pd.DataFrame:
    """Adds `jaccard`, `thresholded_jaccard` and `dice` to rows with `tp`, `fp` and `fn`."""
    overlap = jaccard(counts["tp"], counts["fp"], counts["fn"])
    return counts.assign(
        jaccard=overlap,
        thresholded_jaccard=overlap * (overlap >= CHALLENGE_THRESHOLD),
        dice=dice(counts["tp"], counts["fp"], counts["fn"]),
    )


def image_scores(counts: pd.DataFrame) -> pd.DataFrame:
    """A row per test set, test conditioning and image.

    The scores are means over the image's masks, but for `best_jaccard`, which is against the mask that the
    prediction fits best. Those of `MEASURED` are NaN where they were not stored.
    """
    measured = {name: pd.to_numeric(counts.get(name, np.nan), errors="coerce") for name in MEASURED}
    masks = with_overlap_scores(counts).assign(**measured).groupby([*TEST_KEYS, "image_id"], sort=False)
    means = masks[
        ["jaccard", "thresholded_jaccard", "dice", "soft_intersection", "soft_union", *MEASURED]
    ].mean()
    return means.assign(best_jaccard=masks["jaccard"].max()).reset_index()


def summary_scores(images: pd.DataFrame) -> pd.DataFrame:
    """A row per test set and test conditioning, from the table that `image_scores` gives.

    `soft_pooled_jaccard` is the figure of the paper's code: probabilities instead of a thresholded
    mask, pooled over batches of 16 images, then averaged over the batches.
    """
    tests = images.groupby(TEST_KEYS, sort=False)
    batches = images.assign(batch=tests.cumcount() // _AUTHORS_TEST_BATCH).groupby([*TEST_KEYS, "batch"])
    sums = batches[["soft_intersection", "soft_union"]].sum()
    pooled = (sums["soft_intersection"] / sums["soft_union"]).fillna(1.0).groupby(TEST_KEYS).mean()
    means = tests[["jaccard", "best_jaccard", "thresholded_jaccard", "dice", *MEASURED]].mean()
    return means.assign(soft_pooled_jaccard=pooled, n_images=tests.size()).reset_index()
