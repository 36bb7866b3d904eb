import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from scipy.spatial.distance import pdist

from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.shape import longest_diameter

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12))


@given(masks)
@settings(deadline=None)
def test_holes_are_filled_as_by_scipy(mask):
    before = mask.copy()
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))
    assert np.array_equal(mask, before)


@given(masks)
@settings(deadline=None)
def test_the_largest_component_is_one_of_scipys_largest(mask):
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    parts = [labels == label for label in range(1, count + 1)] or [mask]
    kept = largest_component(mask)
    assert kept.sum() == max(part.sum() for part in parts)
    assert any(np.array_equal(kept, part) for part in parts)


@given(masks)
@settings(deadline=None)
def test_the_diameter_is_the_greatest_of_all_distances(mask):
    assert np.isclose(longest_diameter(mask), pdist(np.argwhere(mask)).max(initial=0))
