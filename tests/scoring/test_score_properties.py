"""Seeded properties of the scores of diagnosis and attributes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics

from lesion_agreement.scoring import diagnosis
from lesion_agreement.scoring.attributes import COUNTS, pooled_dice, pooled_jaccard

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
SCORES = [
    *(diagnosis.balanced_accuracy, diagnosis.accuracy, diagnosis.recalls, diagnosis.aucs),
    *(diagnosis.calibration_error, diagnosis.brier_score),
]


@st.composite
def answers(draw):
    """Labels, probabilities with many ties, and how often each image counts."""
    n, k = draw(st.integers(1, 20)), draw(st.integers(2, 5))
    labels, weights = (
        draw(arrays(int, n, elements=st.integers(0, top), fill=st.nothing())) for top in (k - 1, 3)
    )
    weights[0] += 1
    return labels, draw(arrays(int, (n, k), elements=st.integers(0, 8), fill=st.nothing())) / 8, weights


@seeded
@given(answers())
def test_recall_auc_and_confusion_equal_scikit_learn(answer):
    labels, probabilities, _ = answer
    k = probabilities.shape[1]
    chosen = [row.argmax() if sorted(row)[-1] > sorted(row)[-2] else k for row in probabilities]
    recall = metrics.recall_score(labels, chosen, labels=np.unique(labels), average="macro")
    assert diagnosis.balanced_accuracy(labels, probabilities) == pytest.approx(recall)
    confusion = metrics.confusion_matrix(labels, chosen, labels=range(k + 1))[:k]
    np.testing.assert_array_equal(diagnosis.confusion_matrix(labels, probabilities), confusion)
    areas = [
        metrics.roc_auc_score(labels == index, scores) if len(set(labels == index)) == 2 else np.nan
        for index, scores in enumerate(probabilities.T)
    ]
    np.testing.assert_allclose(diagnosis.aucs(labels, probabilities), areas)


@seeded
@given(answers())
def test_a_weight_is_a_repetition(answer):
    labels, probabilities, weights = answer
    for score in SCORES:
        repeated = score(labels.repeat(weights), probabilities.repeat(weights, axis=0))
        both = score(labels, probabilities, [weights, np.ones_like(weights)])
        np.testing.assert_allclose(both, [repeated, score(labels, probabilities)], atol=1e-12)


@seeded
@given(answers())
def test_the_order_of_images_and_of_classes_does_not_matter(answer):
    labels, probabilities, _ = answer
    for score in SCORES:
        turned = score(probabilities.shape[1] - 1 - labels[::-1], probabilities[::-1, ::-1])
        np.testing.assert_allclose(np.flip(turned), score(labels, probabilities), atol=1e-12)


@seeded
@given(answers())
def test_the_brier_score_is_scikit_learns_on_scaled_rows(answer):
    labels, scores = answer[0], answer[1] + 0.01
    shares = scores / scores.sum(axis=1, keepdims=True)
    expected = metrics.brier_score_loss(labels, shares, labels=range(scores.shape[1]), scale_by_half=False)
    assert diagnosis.brier_score(labels, scores) == pytest.approx(expected)


def test_calibration_worked_out_on_paper():
    probabilities = [[0.7, 0.3]] * 10 + [[0, 1]] * 10
    assert diagnosis.calibration_error([0] * 7 + [1] * 13, probabilities) == pytest.approx(0)
    assert diagnosis.calibration_error([0] * 12 + [1] * 8, probabilities) == pytest.approx((0.3 + 0.2) / 2)
    assert np.flatnonzero(diagnosis.calibration([0] * 20, probabilities).images).tolist() == [6, 9]


@seeded
@given(st.lists(st.tuples(*[st.integers(0, 50)] * 3, st.integers(1, 50), st.integers(1, 4)), min_size=1))
def test_pooled_scores_ignore_resolution_and_take_weights_as_repetitions(rows):
    counts, factors = pd.DataFrame([row[:4] for row in rows], columns=COUNTS), [row[4] for row in rows]
    score = pooled_jaccard(counts)
    assert 0 <= score <= 1
    assert pooled_dice(counts) == pytest.approx(2 * score / (1 + score))
    assert pooled_jaccard(counts.mul(factors, axis=0)) == pytest.approx(score)
    repeated = pooled_jaccard(counts.loc[counts.index.repeat(factors)])
    assert pooled_jaccard(counts, [factors]).tolist() == pytest.approx([repeated])
