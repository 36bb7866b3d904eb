from typing import get_args

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import measure, morphology

from lesion_agreement.masks.conditioning import Conditioning, condition

SQUARE = morphology.footprint_rectangle((5, 5))


def hull(mask):
    return morphology.convex_hull_image(mask) if mask.any() else mask


def box(mask):
    top, left, bottom, right = measure.regionprops(mask.astype(int))[0].bbox
    filled = np.zeros_like(mask)
    filled[top:bottom, left:right] = True
    return filled


ORACLES = {
    "none": lambda mask: mask,
    "opening": lambda mask: morphology.opening(mask, SQUARE),
    "convex_hull": lambda mask: hull(morphology.opening(mask, SQUARE)),
    "closing": lambda mask: morphology.closing(mask, SQUARE),
    "hull_only": hull,
    "closing_convex_hull": lambda mask: hull(morphology.closing(mask, SQUARE)),
    "bounding_box": box,
}


def ragged_masks():
    """Several pieces, holes, and contact with every edge."""
    generator = np.random.default_rng(0)
    for sigma in (1, 2, 4, 8):
        for share in (0.05, 0.3, 0.9):
            field = gaussian_filter(generator.normal(size=(48, 61)), sigma)
            yield field > np.quantile(field, 1 - share)


@pytest.mark.parametrize("conditioning", get_args(Conditioning))
def test_equals_scikit_image(conditioning):
    for mask in ragged_masks():
        before = mask.copy()
        np.testing.assert_array_equal(condition(mask, conditioning), ORACLES[conditioning](mask))
        np.testing.assert_array_equal(mask, before)


def test_the_hull_of_scattered_pixels_equals_scikit_images():
    generator = np.random.default_rng(0)
    for _ in range(300):
        mask, count = np.zeros(generator.integers(1, 40, 2), bool), generator.integers(1, 7)
        mask.flat[generator.integers(mask.size, size=count)] = True
        np.testing.assert_array_equal(condition(mask, "hull_only"), hull(mask))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("conditioning", get_args(Conditioning))
def test_empty_stays_empty_and_full_stays_full(conditioning):
    assert not condition(np.zeros((16, 16), bool), conditioning).any()
    assert condition(np.ones((16, 16), bool), conditioning).all()


@pytest.mark.filterwarnings("error")
def test_opening_can_erase_a_thin_mask():
    line = np.zeros((16, 16), bool)
    line[8, 2:14] = True
    assert not condition(line, "convex_hull").any()
    np.testing.assert_array_equal(condition(line, "hull_only"), line)
