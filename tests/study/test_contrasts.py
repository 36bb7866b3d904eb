import numpy as np
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

from lesion_agreement.reports.study_figures import interaction_figure
from lesion_agreement.reports.study_tables import contrasts_text
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.results import load_study
from tests.study.studies import PAPER, analyzed, averaged, grid, primary, said, score_table, write_run


def run_means(table):
    unconditioned = table.query("test_conditioning == 'none'")
    return unconditioned.groupby([*PAPER, "seed"], as_index=False)["jaccard"].mean()


def test_with_runs_missing_a_contrast_is_the_difference_of_marginal_means(tmp_path):
    table = score_table(grid(**PAPER, seed=range(4))[3:-2])
    formula = "jaccard ~ C(seed) + C(model, Sum) * C(training_set, Sum) * C(conditioning, Sum)"
    fit, deeplab = ols(formula, run_means(table)).fit(), "C(model, Sum)[S.deeplab]"
    ours = averaged(analyzed(table, tmp_path)).loc["deeplab", "linknet"]
    expected = 200 * np.array([fit.params[deeplab], *fit.conf_int().loc[deeplab]])
    assert ours[["difference", "seeds_low", "seeds_high"]].tolist() == pytest.approx(expected)
    assert ours["p"] == pytest.approx(fit.pvalues[deeplab])


def test_the_plot_of_an_incomplete_design_shows_the_difference_that_the_contrast_gives(tmp_path):
    runs = grid(model=["deeplab", "linknet"], training_set=["all", "best"], seed=range(3))[:-3]
    analysis = analyzed(score_table(runs, lambda rows: 0.1 * (rows["training_set"] == "best")), tmp_path)
    [panel] = [axes for axes in interaction_figure(analysis).axes if axes.get_xlabel() == "model"]
    means = np.mean([line.get_ydata() for line in panel.lines], axis=0)
    assert 100 * np.ptp(means) == pytest.approx(abs(averaged(analysis)["difference"]).min())


def test_noise_shared_within_a_model_makes_contrasts_paired_t_tests(tmp_path):
    def shared(rows):
        return 0.05 * (rows["model"] == "deeplab") * np.sin(rows["seed"])

    table = score_table(grid(**PAPER, seed=range(5)), shared)
    means = 100 * run_means(table).pivot_table("jaccard", "seed", "model")
    expected = stats.ttest_rel(means["deeplab"], means["linknet"])
    analysis = analyzed(table, tmp_path)
    ours = averaged(analysis).loc["deeplab", "linknet"]
    assert ours[["seeds_low", "seeds_high"]].tolist() == pytest.approx(expected.confidence_interval())
    assert ours["p"] == ours["p_by_seed"] == pytest.approx(expected.pvalue)
    assert analysis.anova.loc[0, "error"] == "seed * model"


@pytest.mark.parametrize(("gains", "verdict"), [((5, 5), "yes"), ((1, 2), "not by seed")])
def test_a_finding_needs_the_test_by_seed_too(tmp_path, gains, verdict):
    def effect(rows):
        return (rows["model"] == "deeplab") * np.take(gains, rows["seed"]) / 100

    table = score_table(grid(**PAPER, seed=range(2)), effect, spread=0.003)
    analysis = analyzed(table.query("test_set == 'a'"), tmp_path)
    assert primary(analysis).loc[("deeplab", "linknet"), "p_holm"] < 0.001
    assert contrasts_text(analysis).splitlines()[1].endswith(verdict)
    assert ("deeplab is better than linknet" in said(analysis)) == (verdict == "yes")


def test_best_is_compared_with_all_and_random_under_holms_adjustment(tmp_path):
    runs = grid(training_set=["best", "random", "all"], seed=range(3))
    table = score_table(runs, lambda rows: 0.03 * (rows["training_set"] == "best"))
    contrasts = primary(analyzed(table, tmp_path))
    assert list(contrasts.index) == [("random", "all"), ("best", "all"), ("best", "random")] * 3
    assert contrasts["p_holm"].tolist() == pytest.approx(multipletests(contrasts["p"], method="holm")[1])


def test_an_empty_cell_does_not_lend_one_factors_effect_to_another(tmp_path):
    runs = grid(model=["linknet", "deeplab"], training_set=["all", "best"], seed=range(3))[:-3]
    analysis = analyzed(score_table(runs, lambda rows: 0.2 * (rows["model"] == "deeplab")), tmp_path)
    assert averaged(analysis).loc[("best", "all"), "difference"] == pytest.approx(0, abs=1.5)
    assert "model * training_set" not in {*analysis.anova["term"], *analysis.anova_flat["term"]}
    assert "no run for 1 of the 4 combinations" in said(analysis)


def test_the_interval_over_images_is_a_paired_bootstrap(tmp_path):
    runs = [write_run(tmp_path, {"model": m}, gain=g, n_images=80) for m, g in [("a", 0), ("b", 0.05)]]
    a, b = (run.read_table("counts").query("test_conditioning == 'none'")["tp"] / 10 for run in runs)
    expected = stats.bootstrap([b - a], np.mean, method="percentile", rng=np.random.default_rng(1))
    ours = primary(analyze(load_study(tmp_path))).iloc[0]
    assert ours["difference"] == pytest.approx((b - a).mean())
    assert ours[["images_low", "images_high"]].tolist() == pytest.approx(
        expected.confidence_interval, abs=0.04
    )
    assert np.isnan(ours["seeds_low"])


def test_the_bootstrap_draws_a_patients_images_together(tmp_path):
    patients = np.repeat(["a", "b"], 20)
    runs = [write_run(tmp_path, {"model": model}, n_images=40, groups=patients) for model in "ab"]
    a, b = (run.read_table("counts").query("test_conditioning == 'none'")["tp"] / 10 for run in runs)
    ours = primary(analyze(load_study(tmp_path))).iloc[0]
    assert ours[["images_low", "images_high"]].tolist() == pytest.approx(
        sorted((b - a).groupby(patients).mean())
    )
