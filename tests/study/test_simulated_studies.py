"""What the report claims, against many simulated studies that pass through its own tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.power import TTestPower

from lesion_agreement.study.design import find_design
from lesion_agreement.study.imported import load_table
from lesion_agreement.study.samples import ImageTerms, Sample, resampled_mean
from lesion_agreement.study.statistics.contrasts import contrast_table
from lesion_agreement.study.statistics.power import Power
from lesion_agreement.study.statistics.uncertainty import Estimate, Resampled
from lesion_agreement.tasks import Outcome
from tests.study.studies import grid

JACCARD = Outcome("Jaccard")


class Studies:
    """Levels a, b, ... with some seeds. A level has its own luck on each image, and so has a run."""

    def __init__(self, folder, n_levels, n_seeds, n_images, of_runs=0.01, of_images=0.03):
        runs = pd.DataFrame(grid(model="abcd"[:n_levels], seed=range(n_seeds)))
        runs.assign(jaccard=0.5).to_csv(folder / "runs.csv", index=False)
        self.design = find_design(load_table(folder / "runs.csv"))
        self.shape, self.spreads = (n_levels, n_seeds, n_images), (of_runs, of_images)
        self.generator = np.random.default_rng(0)
        self.draws = self.generator.multinomial(n_images, np.full(n_images, 1 / n_images), 300) / n_images

    def sample(self, number, gain=0.0, **about):
        """The level b gains `gain` points. Each number is a study, as its conditioning is its own family."""
        (n_levels, n_seeds, n_images), (of_runs, of_images) = self.shape, self.spreads
        normal = self.generator.normal
        scores = normal(0, 0.03, self.shape) + normal(0, of_runs, (n_levels, n_seeds, 1))
        scores += normal(0, of_images, (n_levels, 1, n_images)) + normal(0, 0.01, (n_seeds, 1))
        scores[1] += gain / 100
        scores = scores.reshape(-1, n_images)
        resampled = Resampled(self.draws @ scores.T, n_images)
        return Sample("test", str(number), scores.mean(axis=1), resampled, n_images, **about)

    def contrasts(self, samples):
        return contrast_table(self.design, samples, JACCARD)[0].query("level == 'b' and reference == 'a'")

    def reported(self, n_studies):
        return pd.concat(self.contrasts([self.sample(0, primary=True)]) for _ in range(n_studies))

    def found(self, gains):
        return self.contrasts([self.sample(*study) for study in enumerate(gains)])["established"].mean()


def detection(studies, n_reports=100, n_studies=1000):
    """The shares of studies that find the median reported difference, and that of a random report."""
    sizes = studies.reported(n_reports)["detectable"]
    return studies.found([sizes.median()] * n_studies), studies.found(np.resize(sizes, n_studies))


@pytest.mark.slow
@pytest.mark.parametrize("design", [(3, 3, 60), (2, 2, 60), (2, 3, 60), (4, 5, 60), (2, 10, 30, 0.002, 0.06)])
def test_four_studies_in_five_find_the_detectable_difference(tmp_path, design):
    of_median, of_any = detection(Studies(tmp_path, *design))
    print(design, of_median, of_any)
    assert 0.74 < of_median < 0.88 and of_any > 0.65


@pytest.mark.slow
def test_the_seeds_and_images_asked_for_find_one_point_four_times_in_five(tmp_path):
    needs = Studies(tmp_path, 3, 3, 60).reported(100)[["seeds_needed", "images_needed"]].median().astype(int)
    found = Studies(tmp_path, 3, *needs).found([1] * 500)
    print(needs.tolist(), found)
    assert needs["seeds_needed"] > 3 and 0.74 < found < 0.9


def test_the_power_is_that_of_holms_test_and_the_test_by_seed_together(tmp_path):
    shared = 2 * 0.03**2 / (3 * 60)
    truth = Estimate(0, 2 * 0.01**2 / 3 + shared, 4, 2 * 0.03**2 / 60 + shared, shared, 59)
    gain = 100 * Power(truth, 3, 2).detectable
    assert Studies(tmp_path, 3, 3, 60).found([gain] * 250) == pytest.approx(0.82, abs=0.07)


def test_a_lone_t_test_has_the_power_that_statsmodels_gives():
    power, oracle = Power(Estimate(0, 2**2 / 8, 7), 1, 7), TTestPower()
    assert oracle.power(power.detectable / 2, 8, 0.05) == pytest.approx(0.8, abs=0.02)
    assert power.needs(1, 8, 0)[0] == pytest.approx(oracle.solve_power(1 / 2, None, 0.05, 0.8), abs=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gains", "least", "most"), [((0, 0, 0), 0, 0.01), ((30, 0, 0), 0, 0.05), ((65, 0, -8), 0.8, 1)]
)
def test_a_sign_flips_by_chance_in_under_five_percent_of_studies(tmp_path, gains, least, most):
    studies = Studies(tmp_path, 2, 3, 30)
    samples = [studies.sample(n, gain, subgroup={"by": "size"}) for n in range(500) for gain in gains]
    clear = studies.contrasts(samples).query("established")
    flips = (np.sign(clear["difference"]).groupby(clear["test_conditioning"]).nunique() == 2).sum() / 500
    print(gains, flips)
    assert least <= flips <= most


@pytest.mark.parametrize("n_shared", [0, 20, 40])
def test_the_mean_of_test_sets_varies_as_it_does_over_new_cases(n_shared):
    generator = np.random.default_rng(0)

    def two_sets():
        cases = generator.normal(size=80)
        return cases[:40], cases[40 - n_shared : 80 - n_shared]

    def variance():
        first = ImageTerms("jaccard", pd.DataFrame((sets := two_sets())[0]), [1], pd.Series(range(40)))
        second = replace(first, terms=pd.DataFrame(sets[1]), cases=first.cases + 40 - n_shared)
        return resampled_mean([first, second]).scores.var()

    true = np.var([np.mean(two_sets()) for _ in range(3000)])
    assert np.mean([variance() for _ in range(12)]) == pytest.approx(true, rel=0.15)
