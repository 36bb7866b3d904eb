import math
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from lesion_agreement.masks.agreement import cohens_kappa, mean_pairwise_kappa
from lesion_agreement.masks.overlap import confusion_counts, dice, jaccard

EMPTY, FULL, HALF = np.zeros((2, 2), bool), np.ones((2, 2), bool), np.array([[True, True], [False, False]])


def test_equals_scikit_learn():
    generator = np.random.default_rng(0)
    for n_masks in (2, 3, 5):
        field = generator.random((20, 30))
        masks = [field + generator.normal(0, 0.2, field.shape) > generator.random() for _ in range(n_masks)]
        expected = np.mean([cohen_kappa_score(a.ravel(), b.ravel()) for a, b in combinations(masks, 2)])
        assert mean_pairwise_kappa(masks) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("first", "second", "kappa"),
    [(EMPTY, EMPTY, 1), (FULL, FULL, 1), (EMPTY, HALF, 0), (EMPTY, FULL, 0), (HALF, ~HALF, -1)],
)
def test_rule_for_empty_and_full_masks(first, second, kappa):
    assert cohens_kappa(first, second) == kappa


def test_one_mask_has_no_kappa():
    assert math.isnan(mean_pairwise_kappa([HALF]))


def test_overlap_worked_out_on_paper():
    assert confusion_counts(HALF, HALF.T) == (1, 1, 1, 1)
    assert jaccard([1, 0, 0], [1, 0, 2], [1, 0, 0]).tolist() == [1 / 3, 1, 0]
    assert dice([1, 0], [1, 0], [1, 0]).tolist() == [1 / 2, 1]
