import pandas as pd
import pytest

from lesion_agreement.scoring.segmentation import image_scores, summary_scores


def counts(rows):
    table = pd.DataFrame(rows, columns=["image_id", "tp", "fp", "fn", "soft_intersection", "soft_union"])
    return table.assign(tn=5, test_set="a", test_conditioning="none")


def test_an_image_scores_the_mean_of_its_masks_and_counts_once():
    table = counts([("x", 8, 1, 1, 1, 1), ("x", 4, 5, 1, 1, 1), ("y", 0, 0, 0, 1, 1)])
    [summary] = summary_scores(image_scores(table)).itertuples()
    assert summary.jaccard == pytest.approx((0.6 + 1) / 2)
    assert summary.best_jaccard == pytest.approx((0.8 + 1) / 2)
    assert summary.thresholded_jaccard == pytest.approx((0.4 + 1) / 2)
    assert summary.n_images == 2


def test_the_soft_figure_pools_batches_of_16():
    table = counts([(f"{i:02}", 1, 0, 0, 1, 2 if i else 34) for i in range(16)] + [("16", 1, 0, 0, 3, 4)])
    assert summary_scores(image_scores(table))["soft_pooled_jaccard"].item() == pytest.approx(
        (1 / 4 + 3 / 4) / 2
    )
