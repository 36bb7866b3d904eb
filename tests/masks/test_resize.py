import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from lesion_agreement.masks.resize import resize_mask

SIDES = st.integers(1, 14)


def by_common_grid(mask, height, width):
    fine = np.kron(mask, np.ones((height, width), int))
    return fine.reshape(height, mask.shape[0], width, mask.shape[1]).mean(axis=(1, 3)) >= 0.5


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), fill=st.nothing()), SIDES, SIDES)
def test_equals_averaging_on_a_common_grid(mask, height, width):
    assert np.array_equal(resize_mask(mask, height, width), by_common_grid(mask, height, width))


def test_half_a_pixel_is_lesion_and_less_is_not():
    mask = np.array([[1, 1, 1, 0], [0, 0, 0, 0]], bool)
    assert resize_mask(mask, 1, 2).tolist() == [[True, False]]


def test_a_speckled_view_equals_opencv():
    mask = (np.random.default_rng(0).random((401, 303)) > 0.5).T[::-1]
    shares = cv2.resize(mask.astype(np.float64), (64, 50), interpolation=cv2.INTER_AREA)
    clear = abs(shares - 0.5) > 1e-6
    assert np.array_equal(resize_mask(mask, 50, 64)[clear], shares[clear] > 0.5)
