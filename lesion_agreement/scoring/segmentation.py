"""Segmentation scores from a run's `counts.csv`, which has a row per mask."""

import numpy as np
import pandas as pd

from lesion_agreement.masks.overlap import dice, jaccard
from lesion_agreement.tasks import MEASURED

TEST_KEYS = ["test_set", "test_conditioning"]
OVERLAPS = ("jaccard", "thresholded_jaccard", "dice")
CHALLENGE_THRESHOLD = 0.65
_SOFT = ["soft_intersection", "soft_union"]
_AUTHORS_TEST_BATCH = 16


def with_overlap_scores(counts: pd.DataFrame) -> pd.DataFrame:
    """Add the `OVERLAPS` to rows with `tp`, `fp` and `fn`."""
    overlap = jaccard(counts["tp"], counts["fp"], counts["fn"])
    return counts.assign(
        jaccard=overlap,
        thresholded_jaccard=overlap * (overlap >= CHALLENGE_THRESHOLD),
        dice=dice(counts["tp"], counts["fp"], counts["fn"]),
    )


def lesion_shares(counts: pd.DataFrame) -> pd.Series:
    """Each true mask's share of the frame. An empty one has none, so a mean is of those who saw a lesion."""
    lesion = counts["tp"] + counts["fn"]
    return lesion.where(lesion > 0) / (lesion + counts["fp"] + counts["tn"])


def image_scores(counts: pd.DataFrame) -> pd.DataFrame:
    """A row per test set, test conditioning and image.

    The scores are means over the image's masks, but for `best_jaccard`, which is against the mask that the
    prediction fits best. Those of `MEASURED` are NaN where they were not stored.
    """
    measured = {name: pd.to_numeric(counts.get(name, np.nan), errors="coerce") for name in MEASURED}
    masks = with_overlap_scores(counts).assign(**measured, size=lesion_shares(counts))
    images = masks.groupby([*TEST_KEYS, "image_id"], sort=False)
    means = images[[*OVERLAPS, *_SOFT, *MEASURED, "size"]].mean().fillna({"size": 0})
    return means.assign(best_jaccard=images["jaccard"].max(), n_masks=images.size()).reset_index()


def summary_scores(images: pd.DataFrame) -> pd.DataFrame:
    """A row per test set and test conditioning, from the table that `image_scores` gives.

    `soft_pooled_jaccard` is the figure of the paper's code: probabilities instead of a thresholded
    mask, pooled over batches of 16 images, then averaged over the batches.
    """
    tests = images.groupby(TEST_KEYS, sort=False)
    sums = images[_SOFT].groupby([tests.ngroup(), tests.cumcount() // _AUTHORS_TEST_BATCH]).sum()
    pooled = (sums["soft_intersection"] / sums["soft_union"]).fillna(1.0).groupby(level=0).mean().to_numpy()
    means = tests[[*OVERLAPS, "best_jaccard", *MEASURED]].mean()
    return means.assign(soft_pooled_jaccard=pooled, n_images=tests.size()).reset_index()
