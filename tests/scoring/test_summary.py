import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lesion_agreement.scoring.intervals import cases_of
from lesion_agreement.scoring.summary import SCORES, means_with_intervals, paired_difference


def table(values):
    return pd.DataFrame(dict.fromkeys(SCORES, values))


def test_the_interval_is_scipys_and_follows_the_seed():
    values, cases = np.random.default_rng(0).beta(8, 2, 80), np.arange(80)
    found = means_with_intervals(table(values), cases, seed=0)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert found["intervals"]["jaccard"] == pytest.approx(expected, abs=0.003)
    assert found == means_with_intervals(table(values), cases, seed=0)
    assert found != means_with_intervals(table(values), cases, seed=1)


def test_more_photographs_of_the_same_lesions_do_not_narrow_the_interval():
    values, cases = np.random.default_rng(0).random(20), np.arange(20)
    once = means_with_intervals(table(values), cases, seed=0)
    repeated = means_with_intervals(table(values.repeat(5)), cases.repeat(5), seed=0)
    assert repeated["intervals"]["dice"] == pytest.approx(once["intervals"]["dice"])


def test_one_case_has_no_interval():
    assert means_with_intervals(table([0.2, 0.4]), np.zeros(2, int), seed=0)["intervals"]["dice"] is None


def test_an_image_without_a_group_is_its_own_case():
    cases = cases_of(pd.DataFrame({"group": ["a", "", "a", ""]}, index=["x", "a", "y", "z"]))
    assert cases[0] == cases[2]
    assert len(set(cases)) == 3


def test_the_p_value_is_that_of_the_exact_permutation_test():
    gains = np.random.default_rng(2).normal(0.02, 0.04, 10)
    exact = stats.permutation_test([gains], np.mean, permutation_type="samples").pvalue
    found = paired_difference(table(gains), np.arange(10), seed=0)
    assert found["p_values"]["jaccard"] == pytest.approx(exact, abs=0.03)
    assert paired_difference(table(gains * 0), np.arange(10), seed=0)["p_values"]["jaccard"] == 1
