import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from medpy.metric.binary import assd, hd95

from lesion_agreement.masks.boundary import outline, surface_distances


def ellipse(x, y, width, height):
    rows, columns = np.ogrid[:300, :400]
    return ((rows - y) / height) ** 2 + ((columns - x) / width) ** 2 <= 1


def test_two_pixels_are_their_distance_apart():
    first, second = np.zeros((2, 20, 20), bool)
    first[1, 1], second[4, 5] = True, True
    assert surface_distances(first, second) == (5, 5)


def test_the_frame_ends_a_lesion():
    assert len(outline(np.ones((4, 5), bool))) == 14


def test_an_empty_mask_is_further_than_any_other():
    empty, corner, far_corner = np.zeros((3, 30, 40), bool)
    corner[0, 0], far_corner[-1, -1] = True, True
    assert surface_distances(empty, empty) == (0, 0)
    assert surface_distances(empty, corner) == surface_distances(corner, empty) == (50, 50)
    assert max(surface_distances(corner, far_corner)) < 50


@pytest.mark.parametrize(
    "other",
    [
        ellipse(210, 140, 60, 90),
        ellipse(0, 0, 50, 80) | ellipse(390, 290, 3, 3),
        ellipse(200, 150, 90, 70) & ~ellipse(200, 150, 30, 30),
        ellipse(200, 150, 900, 900),
        ellipse(100, 100, 50, 40)[::-1, ::-1],
    ],
    ids=["shifted", "two parts", "ring", "full", "a view"],
)
def test_lesions_equal_medpy(other):
    truth = ellipse(200, 150, 80, 60)
    assert surface_distances(other, truth) == pytest.approx((hd95(other, truth), assd(other, truth)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(bool, st.tuples(st.just(2), st.integers(1, 12), st.integers(1, 12))))
def test_speckle_equals_medpy(pair):
    pair[0, 0, 0] = pair[1, -1, -1] = True
    assert surface_distances(*pair) == pytest.approx((hd95(*pair), assd(*pair)))
