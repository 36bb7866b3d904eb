from itertools import product

import numpy as np
import pandas as pd
import pytest

from lesion_agreement.attributes.decisions import (
    best_min_superpixels,
    best_thresholds,
    choose,
    jaccard_at,
    recentred,
)
from lesion_agreement.data.attributes.masks import TALLY


def columns(chosen):
    return [np.flatnonzero(row).tolist() for row in chosen]


def test_independent_attributes_overlap_and_six_classes_do_not():
    assert columns(choose([np.array([[0.9, 0.6, 0.4, 0, 0], [0.5, 0, 0, 0, 0]])])) == [[0, 1], []]
    six = np.array([[0.3, 0.25, 0.2, 0, 0, 0.25], [0.4, 0, 0, 0, 0, 0.6], [0] * 6])
    assert columns(choose([six])) == [[0], [], []]


def test_an_ensemble_averages_probabilities_and_not_votes():
    sure, unsure = np.array([[0.95, 0, 0, 0, 0, 0.05]]), np.array([[0.4, 0, 0, 0, 0, 0.6]])
    assert columns(choose([sure, unsure, unsure])) == [[0]]
    pooled = np.array([[0.3, 0.7, 0, 0, 0]])
    assert columns(choose([sure, pooled])) == [[0]]
    assert columns(choose([sure, pooled, pooled, pooled])) == [[1]]


def test_the_threshold_erases_each_mask_by_its_own_size():
    probabilities = np.array([[1, 1, 0, 0, 0], [1, 0, 0, 0, 0]])
    assert columns(choose([probabilities], 2)) == [[0], [0]]
    assert not choose([probabilities], 3).any()


def table(*rows):
    counts = pd.DataFrame(rows, columns=["n_superpixels", "tp", "fp", "fn"])
    return counts.assign(tn=100 - counts[["tp", "fp", "fn"]].sum(axis=1))


def test_the_best_threshold_is_the_lowest_that_erases_what_harms():
    counts = table((2, 0, 4, 0), (3, 1, 5, 0), (9, 15, 3, 2), (40, 50, 0, 0), (0, 0, 0, 4))
    assert best_min_superpixels(counts) == 4
    assert jaccard_at(counts, 0) == pytest.approx(66 / 84)
    assert jaccard_at(counts, 4) == pytest.approx(65 / 75)


def test_validation_images_without_attributes_do_not_erase_everything():
    assert best_min_superpixels(table((30, 0, 40, 0), (0, 0, 0, 0))) == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_thresholds_are_the_best_of_all_that_mark_a_tenth_of_each_attribute(seed):
    random = np.random.default_rng(seed)
    tallies = np.zeros((3, 8), TALLY)
    tallies["area"] = random.integers(1, 9, (3, 8))
    truth = random.random((3, 8, 5)) < [0.5, 0.3, 0.2, 0, 0]
    tallies["marked"] = truth * tallies["area"][..., None]
    probabilities = (random.integers(1, 7, truth.shape) + 2 * truth) / 10  # with ties
    known = np.ones((3, 5), bool)
    known[0, 1] = False
    weights = (tallies["area"] / tallies["area"].sum(1, keepdims=True))[..., None] * known[:, None]

    def jaccard(chosen):
        if ((weights * chosen).sum((0, 1)) < 0.1 * (weights * truth).sum((0, 1))).any():
            return 0
        return (weights * (chosen & truth))[..., :3].sum() / (weights * (chosen | truth))[..., :3].sum()

    best = max(jaccard(probabilities > [*cuts, 1, 1]) for cuts in product(np.arange(0.05, 1, 0.1), repeat=3))
    found = best_thresholds(probabilities, tallies, known)
    assert jaccard(np.array([choose([recentred(each, found)]) for each in probabilities])) == pytest.approx(
        best
    )
    assert found[3:] == [0.5, 0.5]
