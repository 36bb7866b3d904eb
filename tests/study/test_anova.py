from itertools import combinations

import numpy as np
import pandas as pd
import pingouin
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM, anova_lm

from lesion_agreement.study.factors import find_factors
from lesion_agreement.study.statistics.anova import split_plot
from lesion_agreement.study.statistics.run_model import RunModel
from tests.study.studies import PAPER, analyzed, averaged, grid, noise, said, score_table

FACTORS = [*PAPER, "test_set", "test_conditioning"]


def planted(rows):
    hull = rows["test_conditioning"] == "convex_hull"
    return (
        0.04 * (rows["model"] == "deeplab")
        + 0.015 * (rows["training_set"] == "best")
        + 0.1 * (rows["test_set"] == "b")
        + 0.02 * (hull & (rows["conditioning"] == "convex_hull"))
    )


@pytest.fixture(scope="module")
def table():
    return score_table(grid(**PAPER, seed=range(5)), planted)


@pytest.fixture(scope="module")
def paper(table, tmp_path_factory):
    return analyzed(table, tmp_path_factory.mktemp("paper"))


def by_statsmodels(formula, rows):
    return anova_lm(ols(formula, rows).fit(), typ=2).rename(index=lambda term: term.replace(":", " * "))


def test_planted_effects_are_found_with_their_size(paper):
    p = paper.anova.dropna(subset="p").set_index("term")["p"]
    hull = {"conditioning", "test_conditioning", "conditioning * test_conditioning"}
    assert set(p.index[p < 0.001]) == {"model", "training_set", "test_set", *hull}
    contrasts = averaged(paper)
    for pair, truth in {("deeplab", "linknet"): 4, ("best", "all"): 1.5, ("opening", "none"): 0}.items():
        assert contrasts.loc[pair, "seeds_low"] < truth < contrasts.loc[pair, "seeds_high"]
    assert "test_conditioning" not in set(paper.contrasts["factor"])
    assert "never an improvement" in said(paper)


def test_four_strata_partition_all_variation(table, paper):
    assert paper.anova.query("term == 'Residual'")["df"].tolist() == [44, 88, 88, 176]
    assert paper.anova["df"].sum() == 539
    assert paper.anova["eta_squared"].sum() == pytest.approx(1)
    terms = paper.anova.set_index("term")
    assert terms["designable_share"].sum() == pytest.approx(1)
    assert np.isnan(terms.loc["model * test_set", "designable_share"])
    best, deeplab = (np.ptp(table.groupby(factor)["jaccard"].mean()) for factor in ("training_set", "model"))
    assert terms.loc["training_set", "relative_to_model"] == pytest.approx((best / deeplab) ** 2)


@pytest.mark.parametrize("n_missing", [0, 7])
def test_the_run_stratum_is_a_blocked_anova_of_run_means(table, tmp_path, n_missing):
    means = table.groupby([*PAPER, "seed"], as_index=False)["jaccard"].mean()
    means = means.sample(60 - n_missing, random_state=0)
    ours = analyzed(table.merge(means.drop(columns="jaccard")), tmp_path)
    expected = by_statsmodels("jaccard ~ C(seed) + model * training_set * conditioning", means).iloc[1:-1]
    found = ours.anova.set_index("term").loc[expected.index]
    np.testing.assert_allclose(found[["f", "p"]], expected[["F", "PR(>F)"]], rtol=1e-6)
    np.testing.assert_allclose(found["ss"], 9 * expected["sum_sq"])
    assert ("unbalanced" in said(ours)) == bool(n_missing)


def test_tests_by_seed_are_a_repeated_measures_anova(table, paper):
    expected = AnovaRM(table, "jaccard", "seed", within=FACTORS).fit().anova_table
    expected = expected.rename(index=lambda term: term.replace(":", " * "))
    ours = paper.anova.set_index("term")
    between = ours.query("stratum == 'run'")["p_by_seed"].dropna()
    np.testing.assert_allclose(between, expected.loc[between.index, "Pr > F"])
    within = ["test_set", "test_conditioning", "test_set * test_conditioning"]
    np.testing.assert_allclose(ours.loc[within, "f"], expected.loc[within, "F Value"])


def test_replicates_give_pingouins_mixed_anova(tmp_path):
    runs = [{"model": "ab"[seed % 2], "seed": seed} for seed in range(12)]
    rows = score_table(runs).query("test_conditioning == 'none'")
    expected = pingouin.mixed_anova(rows, "jaccard", "test_set", "seed", "model")
    ours = analyzed(rows, tmp_path)
    assert not ours.design.model.blocked
    np.testing.assert_allclose(ours.anova.dropna(subset="f")[["ss", "f"]], expected[["SS", "F"]])


def test_the_sphericity_correction_is_pingouins(tmp_path):
    rows = score_table(grid(seed=range(8))).query("test_conditioning == 'none'")
    expected = pingouin.rm_anova(rows, "jaccard", "test_set", "seed", correction=True).iloc[0]
    ours = analyzed(rows, tmp_path).anova.iloc[1]
    assert ours[["epsilon", "p"]].tolist() == pytest.approx(expected[["eps", "p_GG_corr"]].tolist())


@pytest.mark.parametrize("part", ["seed >= 0", "seed > 0 or model == 'deeplab'", "seed == 0"])
def test_the_flat_table_is_a_third_order_anova(table, tmp_path, part):
    rows = table.query(part).query("conditioning != 'opening' and test_set != 'c'")
    terms = [":".join(term) for order in (1, 2, 3) for term in combinations(FACTORS, order)]
    expected = by_statsmodels("jaccard ~ " + " + ".join(terms), rows)
    ours = analyzed(rows, tmp_path).anova_flat.set_index("term")
    assert ours.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(ours.loc[expected.index, ["ss", "df", "f", "p"]], expected, rtol=1e-5)


def simulate(shared, spread, repeats=600, n_seeds=5):
    """Each term's rate of p < 0.05 with no true effect, when runs that agree in `shared` share noise."""
    runs = pd.DataFrame(grid(**PAPER, seed=range(n_seeds))).astype(str)
    model, rng = RunModel(runs, find_factors(runs)), np.random.default_rng(0)
    group = runs.groupby(shared).ngroup().to_numpy()
    tables = [
        split_plot(model, noise(rng, len(runs)) + spread * noise(rng, len(runs))[group])
        for _ in range(repeats)
    ]
    tests = pd.concat(tables).dropna(subset="p").set_index("term")[["p", "p_by_seed"]]
    return (tests < 0.05).groupby("term").mean()


@pytest.mark.parametrize(("shared", "spread"), [(["seed"], 0), (["seed"], 1), (["seed", "model"], 3)])
def test_false_positives_are_near_five_percent_for_every_term(shared, spread):
    rates = simulate(shared, spread)
    assert len(rates) == 31
    assert rates["p"].between(0.015, 0.085).all(), rates
    assert 0.04 < rates["p"].mean() < 0.06


def test_tests_by_seed_hold_where_the_sharing_is_too_weak_to_detect():
    assert simulate(["seed", "model"], 0.5)["p_by_seed"].between(0.015, 0.085).all()


def test_an_outlying_run_is_named(table, tmp_path):
    collapsed = table.eval(
        "model == 'deeplab' and training_set == 'all' and conditioning == 'none' and seed == 3"
    )
    text = said(analyzed(table.assign(jaccard=table["jaccard"].mask(collapsed, 0.1)), tmp_path))
    assert "the farthest is deeplab-all-none-seed3" in text


def test_well_behaved_residuals_pass(paper):
    assert len(paper.checks) == 5
    assert "fails" not in said(paper)


@pytest.mark.parametrize("spread", [0, 0.004])
@pytest.mark.parametrize("n_seeds", [1, 3])
def test_nothing_is_tested_without_noise_or_replicates(tmp_path, spread, n_seeds):
    rows = score_table(
        grid(model="ab", seed=range(n_seeds)), lambda rows: 0.1 * (rows["model"] == "b"), spread
    )
    analysis = analyzed(rows, tmp_path)
    testable = bool(spread) and n_seeds > 1
    assert analysis.anova["p"].notna().any() == analysis.contrasts["p"].notna().any() == testable
    assert analysis.anova.loc[0, "eta_squared"] > 0.9
    assert averaged(analysis)["difference"].item() == pytest.approx(10, abs=1.5)
