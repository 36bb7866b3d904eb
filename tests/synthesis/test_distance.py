from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics.pairwise import polynomial_kernel

from lesion_agreement.synthesis import distance
from lesion_agreement.synthesis.distance import kernel_distance


def test_it_is_grettons_u_statistic(monkeypatch):
    monkeypatch.setattr(distance, "_KERNEL_ROWS", 4)
    x, y = np.random.default_rng(0).gamma([[[1]], [[2]]], size=(2, 11, 5))
    xx, yy, xy = polynomial_kernel(x), polynomial_kernel(y), polynomial_kernel(x, y)
    terms = [xx[i, j] + yy[i, j] - xy[i, j] - xy[j, i] for i, j in permutations(range(11), 2)]
    assert kernel_distance(x, y) == pytest.approx(np.mean(terms))


@pytest.mark.parametrize("sizes", [(4, 4), (5, 12), (40, 40)])
@pytest.mark.parametrize("shift", [0, 1])
def test_its_mean_is_the_true_value_at_any_size(sizes, shift):
    # In one dimension the kernel's features are x, x^2 and x^3, of weights 3, 3 and 1.
    moments = [(low + 0.5, low**2 + low + 1 / 3, ((low + 1) ** 4 - low**4) / 4) for low in (0, shift)]
    true = np.dot([3, 3, 1], np.subtract(*moments) ** 2)
    rng = np.random.default_rng(0)
    found = [
        kernel_distance(rng.random((sizes[0], 1)), shift + rng.random((sizes[1], 1))) for _ in range(1000)
    ]
    assert np.mean(found) == pytest.approx(true, abs=4 * np.std(found) / np.sqrt(1000))


def test_resembling_ones_own_source_earns_nothing():
    features = np.random.default_rng(0).random((6, 3))
    assert kernel_distance(features, features) == pytest.approx(0)


def test_one_image_has_no_distance():
    assert np.isnan(kernel_distance(np.ones((1, 3)), np.ones((1, 3))))
