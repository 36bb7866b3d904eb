import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lesion_agreement.scoring.evaluators.segmentation import SCORES, mean_scores
from lesion_agreement.scoring.intervals import cases_of, estimates, paired_difference


def table(values, cases):
    images = {"image_id": np.arange(len(cases)), "group": cases.astype(str)}
    return pd.DataFrame(images | dict.fromkeys(SCORES, values))


def test_the_interval_is_scipys_and_follows_the_seed():
    values, cases = np.random.default_rng(0).beta(8, 2, 80), np.arange(80)
    found = estimates(mean_scores, table(values, cases), seed=0)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert found["intervals"]["jaccard"] == pytest.approx(expected, abs=0.003)
    assert found == estimates(mean_scores, table(values, cases), seed=0)
    assert found != estimates(mean_scores, table(values, cases), seed=1)


def test_more_photographs_of_the_same_lesions_do_not_narrow_the_interval():
    values, cases = np.random.default_rng(0).random(20), np.arange(20)
    once = estimates(mean_scores, table(values, cases), seed=0)
    repeated = estimates(mean_scores, table(values.repeat(5), cases.repeat(5)), seed=0)
    assert repeated["intervals"]["dice"] == pytest.approx(once["intervals"]["dice"])


def test_one_case_has_no_interval():
    assert estimates(mean_scores, table([0.2, 0.4], np.zeros(2, int)), seed=0)["intervals"]["dice"] is None


def test_an_image_without_a_group_is_its_own_case():
    cases = cases_of(pd.DataFrame({"group": ["a", "", "a", ""], "image_id": ["x", "a", "y", "z"]}))
    assert cases[0] == cases[2]
    assert len(set(cases)) == 3


def test_the_p_value_is_that_of_the_exact_permutation_test():
    gains = np.random.default_rng(2).normal(0.02, 0.04, 10)
    exact = stats.permutation_test([gains], np.mean, permutation_type="samples").pvalue
    baseline = np.random.default_rng(3).random(10)
    new, old = (table(values, np.arange(10)) for values in (baseline + gains, baseline))
    assert paired_difference(mean_scores, new, old, seed=0)["p_values"]["jaccard"] == pytest.approx(
        exact, abs=0.03
    )
    assert paired_difference(mean_scores, old, old, seed=0)["p_values"]["jaccard"] == 1
