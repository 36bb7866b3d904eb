from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.metrics import jaccard_score

from lesion_agreement.scoring.band import band_margin, conformal_margin, depth_map, least_cases, needed_margin
from lesion_agreement.scoring.counting import outline_scores
from tests.lesions import disk

EMPTY = np.zeros((64, 64), bool)
MASKS = [disk(30, 30, 12), disk(33, 30, 15), EMPTY]
OUTLINES = [disk(30, 31, 14), EMPTY, disk(28, 30, 9), disk(31, 30, 20)]


@pytest.mark.parametrize(("n_outlines", "n_masks"), list(product((1, 2, 4), (1, 2, 3))))
def test_the_ged_is_the_energy_distance_under_scipys_jaccard(n_outlines, n_masks):
    ours, theirs = (np.reshape(each, (len(each), -1)) for each in (OUTLINES[:n_outlines], MASKS[:n_masks]))
    across, *within = (
        cdist(*sets, "jaccard").mean() for sets in ((ours, theirs), (ours, ours), (theirs, theirs))
    )
    assert outline_scores(OUTLINES[:n_outlines], MASKS[:n_masks]).ged == pytest.approx(
        2 * across - sum(within)
    )


def test_the_matched_jaccard_is_the_best_of_all_pairings_of_the_repeated_sets():
    overlaps = np.array(
        [
            [jaccard_score(mask.ravel(), each.ravel(), zero_division=1) for mask in MASKS * 2]
            for each in OUTLINES[:2] * 3
        ]
    )
    best = max(overlaps[range(6), order].mean() for order in permutations(range(6)))
    assert outline_scores(OUTLINES[:2], MASKS).matched_jaccard == pytest.approx(best)
    assert outline_scores(MASKS[::-1] * 2, MASKS) == pytest.approx((0, 1))


@pytest.mark.parametrize("mask", [disk(36, 30, 12), disk(30, 30, 5), disk(30, 30, 25), EMPTY])
def test_the_needed_margin_is_where_the_band_begins_to_hold_the_mask(mask):
    noise = np.random.default_rng(0).normal(0, 0.1, mask.shape)
    depth = depth_map(np.float32(12 * gaussian_filter(1.0 * disk(30, 30, 14), 2) - 6 + noise))

    def holds(margin):
        return ((depth > margin) & ~mask).sum() + (mask & ~(depth > -margin)).sum() <= 0.02 * mask.sum()

    margin = needed_margin(depth, mask)
    assert holds(margin + 1e-5) and not holds(margin - 1e-5)


def test_with_one_mask_a_case_the_margin_is_the_textbook_order_statistic():
    margins = np.random.default_rng(0).permutation(49) + 1.0
    table = pd.DataFrame({"case": range(49), "image_id": range(49), "margin": margins})
    assert [conformal_margin(table, coverage) for coverage in (0.5, 0.9, 0.91, 0.98)] == [25, 45, 46, 49]
    assert [least_cases(coverage) for coverage in (0.5, 0.8, 0.9, 0.95, 0.99)] == [1, 4, 9, 19, 99]
    assert conformal_margin(table[:9], 0.9) == margins[:9].max()


@pytest.mark.parametrize("n_cases", [9, 19])
def test_the_band_keeps_its_promise_though_its_cases_chose_the_epoch(n_cases):
    """A case's log margin is its own difficulty plus each of 20 epochs' luck, and standard normal in all."""
    generator, covered = np.random.default_rng(0), []
    for _ in range(300):
        logs = 0.94 * generator.normal(size=n_cases) + 0.34 * generator.normal(size=(20, n_cases))
        margins = np.expm1(2 + 0.5 * logs[logs.mean(axis=1).argmin()])
        table = pd.DataFrame({"case": range(n_cases), "image_id": range(n_cases), "margin": margins})
        found = np.array([conformal_margin(table, 0.9), band_margin(table, 0.9)])
        covered.append(norm.cdf((np.log1p(found) - 2) / 0.5))
    alone, widened = np.mean(covered, axis=0)
    assert alone < 0.885 and 0.895 < widened < 0.94


def test_the_promise_holds_where_easy_cases_have_many_images():
    generator, covered = np.random.default_rng(0), []
    for _ in range(150):
        levels = generator.random(60)  # so a margin m covers the share m of new cases
        cases = np.repeat(range(60), np.where(levels < 0.5, 8, 1))
        table = pd.DataFrame({"case": cases, "image_id": range(len(cases)), "margin": levels[cases]})
        covered.append(conformal_margin(pd.concat([table, table[::3]], ignore_index=True), 0.9))
    assert 0.89 < np.mean(covered) < 0.92
