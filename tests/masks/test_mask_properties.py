"""Seeded properties of kappa, conditioning, overlap and distances."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn import metrics

from lesion_agreement.masks.agreement import cohens_kappa, mean_pairwise_kappa
from lesion_agreement.masks.boundary import surface_distances
from lesion_agreement.masks.conditioning import Conditioning, condition
from lesion_agreement.masks.overlap import confusion_counts, dice, jaccard, recall

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@st.composite
def masks(draw, count):
    """Masks of one shape, of rectangles that invert each other: pieces, holes, lines, empty and full."""
    shape = draw(st.integers(1, 28)), draw(st.integers(1, 28))
    stack = np.zeros((count, *shape), bool)
    corner, side = st.integers(0, 14), st.integers(1, 28)
    for mask in stack:
        for top, left, height, width in draw(st.lists(st.tuples(corner, corner, side, side), max_size=5)):
            mask[top : top + height, left : left + width] ^= True
    return stack


@seeded
@given(masks(2))
def test_kappa_is_scikit_learns(pair):
    assume(pair.any() and not pair.all())
    assert cohens_kappa(*pair) == pytest.approx(metrics.cohen_kappa_score(*pair.reshape(2, -1)))


@seeded
@given(masks(3))
def test_kappa_ignores_order_polarity_orientation_and_resolution(stack):
    kappa = mean_pairwise_kappa(stack)
    assert -1 <= kappa <= 1
    assert cohens_kappa(stack[0], stack[0]) == 1
    for same in stack[[1, 2, 0]], ~stack, np.rot90(stack, axes=(1, 2)), stack.repeat(3, axis=1):
        assert mean_pairwise_kappa(same) == pytest.approx(kappa)


@seeded
@given(masks(2), st.sampled_from(get_args(Conditioning)))
def test_conditioning_keeps_inclusion_and_has_no_favourite_direction(pair, name):
    small, large = condition(pair[0], name), condition(pair[0] | pair[1], name)
    assert (small <= large).all()
    np.testing.assert_array_equal(condition(np.rot90(pair[0]), name), np.rot90(small))


@seeded
@given(masks(1))
def test_conditionings_lie_within_each_other_and_settle_at_once(stack):
    after = {name: condition(stack[0], name) for name in get_args(Conditioning)}
    for inner, outer in [
        *(("opening", "none"), ("none", "closing"), ("none", "hull_only"), ("hull_only", "bounding_box")),
        *(("opening", "convex_hull"), ("convex_hull", "hull_only"), ("hull_only", "closing_convex_hull")),
    ]:
        assert (after[inner] <= after[outer]).all(), (inner, outer)
    for name in "opening", "closing", "bounding_box":
        np.testing.assert_array_equal(condition(after[name], name), after[name])


@seeded
@given(masks(2))
def test_overlap_is_scikit_learns_with_one_for_nothing_to_find(pair):
    tp, fp, fn, tn = confusion_counts(*pair)
    predicted, truth = pair.reshape(2, -1)
    assert [jaccard(tp, fp, fn), dice(tp, fp, fn), recall(tp, fn), recall(tn, fp)] == pytest.approx(
        [
            metrics.jaccard_score(truth, predicted, zero_division=1),
            metrics.f1_score(truth, predicted, zero_division=1),
            metrics.recall_score(truth, predicted, zero_division=1),
            metrics.recall_score(~truth, ~predicted, zero_division=1),
        ]
    )


@seeded
@given(masks(2))
def test_distances_are_symmetric_bounded_and_blind_to_the_frame(pair):
    found = surface_distances(*pair)
    assert 0 <= min(found) <= max(found) <= np.hypot(*pair[0].shape)
    assert (found.assd == 0) == np.array_equal(*pair)
    assert surface_distances(pair[1].T, pair[0].T) == pytest.approx(found)
    if pair[0].any() and pair[1].any():  # a wide frame also changes the method, from a transform to a tree
        assert surface_distances(*np.pad(pair, ((0, 0), (3, 200), (150, 9)))) == pytest.approx(found)
