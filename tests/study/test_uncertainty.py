import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from lesion_agreement.scoring.intervals import bootstrap_means
from lesion_agreement.study.analysis import analyze
from lesion_agreement.study.findings import findings
from lesion_agreement.study.results import load_study
from lesion_agreement.study.statistics.uncertainty import Estimator, Resampled, mean_of
from tests.study.studies import primary, write_run


def difference(scores, generator):
    """Of [level, seed, image] scores, over seeds and images; and over seeds alone."""
    _, n_seeds, n_images = scores.shape
    cells, runs = np.eye(2).repeat(n_seeds, axis=1), scores.reshape(-1, n_images)
    both = mean_of(cells)
    estimator = Estimator((cells[1] - cells[0]) / n_seeds, 2 * both.noise, both.df)
    draws = generator.multinomial(n_images, np.full(n_images, 1 / n_images), 400) @ runs.T / n_images
    return estimator(runs.mean(axis=1), Resampled(draws, n_images)), estimator(runs.mean(axis=1))


def simulated(generator, n_seeds, n_images, of_runs, of_images, effect=0):
    """Each source has heavy tails, as Jaccards do. A run's own noise on an image has a spread of 1."""

    def noise(*shape):
        return generator.standard_t(4, (2, *shape)) / 2**0.5

    scores = of_runs * generator.normal(size=(2, n_seeds, 1)) + of_images * noise(1, n_images)
    return scores + noise(n_seeds, n_images) + np.array([0, effect])[:, None, None]


def coverage(n_seeds, n_images, of_runs, of_images, n_studies=1000):
    """The shares of intervals that hold the true difference: over both, and over seeds alone."""
    generator = np.random.default_rng(0)
    studies = (simulated(generator, n_seeds, n_images, of_runs, of_images) for _ in range(n_studies))
    return np.mean([[each.p >= 0.05 for each in difference(scores, generator)] for scores in studies], axis=0)


@pytest.mark.parametrize(
    ("n_seeds", "n_images", "of_runs", "of_images"), [(3, 30, 0.2, 1), (10, 40, 0.05, 1)]
)
def test_the_interval_covers_95_percent_where_that_over_seeds_falls_short(
    n_seeds, n_images, of_runs, of_images
):
    whole, over_seeds = coverage(n_seeds, n_images, of_runs, of_images)
    assert 0.93 < whole < 0.97 and over_seeds < 0.88


def test_the_variance_is_that_of_a_two_way_random_model():
    generator = np.random.default_rng(0)
    scores = simulated(generator, 5, 30, 0.5, 1)[0]
    table = pd.DataFrame(scores).stack().rename_axis(["run", "image"]).rename("score").reset_index()
    anova = anova_lm(ols("score ~ C(run) + C(image)", table).fit())
    total = anova["mean_sq"] @ [1, 1, -1]
    draws = Resampled(bootstrap_means(scores.T, generator, np.arange(30)), 30)
    estimate = mean_of(np.ones((1, 5)))(scores.mean(axis=1), draws)
    assert estimate.variance == pytest.approx(total / scores.size, rel=0.05)
    assert estimate.df == pytest.approx(total**2 / (anova["mean_sq"] ** 2 / anova["df"]).sum(), rel=0.08)


def test_without_images_a_mean_has_its_t_interval():
    scores = np.random.default_rng(0).normal(0, 2, 8)
    estimate = mean_of(np.ones((1, 8)))(scores)
    assert estimate.interval == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())


def test_many_seeds_establish_nothing_that_rests_on_one_image(tmp_path):
    for seed in range(10):
        write_run(tmp_path, {"model": "a", "seed": seed})
        write_run(tmp_path, {"model": "b", "seed": seed}, gain=0.3 * (np.arange(12) == 0))
    analysis = analyze(load_study(tmp_path))
    contrast = primary(analysis).iloc[0]
    assert contrast["p_seeds"] < 0.001 and contrast["p"] > 0.2 and contrast["low"] < 0 < contrast["seeds_low"]
    headline, resolution = findings(analysis)
    assert (
        headline.startswith("On isic, there is no clear winner")
        and "b scored better than a by 2." in headline
    )
    assert (
        f"and {contrast['images_needed']:,.0f} test images" in resolution and contrast["images_needed"] > 500
    )
