"""The difference that a study could find, by simulating the tests that a finding must pass."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.special import chdtri, stdtrit

from lesion_agreement.study.statistics.anova import ALPHA
from lesion_agreement.study.statistics.uncertainty import Estimate

POWER = 0.8
_STUDIES = 4000


@dataclass(frozen=True)
class Power:
    """Of one contrast, if the others of Holm's family have no effect."""

    truth: Estimate  # only its variances count
    n_tests: int  # in Holm's family
    df_by_seed: float  # 0 where a finding need not hold seed by seed

    @classmethod
    def of(cls, found: Estimate, n_tests: int, df_by_seed: int) -> "Power":
        """Few runs mostly understate their variance, so take one that is as often too large as too small."""
        over_runs = found.over_runs * found.df_runs / chdtri(found.df_runs, 0.5)
        truth = replace(found, over_runs=max(over_runs, found.shared))
        return cls(truth, n_tests, min(df_by_seed, found.df_runs))

    @property
    def detectable(self) -> float:
        """The true difference that is established with the probability POWER."""
        truth, generator = self.truth, np.random.default_rng(0)
        # Sums of squares: the test by seed has its own part of those between runs.
        by_seed, rest, of_images = (
            generator.gamma(df / 2, 2, _STUDIES)
            for df in (self.df_by_seed, truth.df_runs - self.df_by_seed, truth.df_images)
        )
        found = replace(truth, over_runs=truth.over_runs * (by_seed + rest) / truth.df_runs)
        if truth.over_images:
            found = replace(found, over_images=truth.over_images * of_images / truth.df_images)
        grid = np.geomspace(np.min(found.df), np.max(found.df), 200)  # a quantile for each study is slow
        least = np.sqrt(found.variance) * np.interp(
            found.df, grid, stdtrit(grid, 1 - ALPHA / 2 / self.n_tests)
        )
        if self.df_by_seed:
            error = np.sqrt(truth.over_runs * by_seed / self.df_by_seed)
            least = np.maximum(least, error * stdtrit(self.df_by_seed, 1 - ALPHA / 2))
        return float(np.quantile(least - generator.normal(0, truth.error, _STUDIES), POWER))

    def needs(self, difference: float, n_seeds: int, n_images: int) -> tuple[int, int]:
        """Seeds and test images that make `difference` detectable.

        More images are asked for only where their own variance would take over half of what is allowed.
        """
        truth, excess = self.truth, self.detectable / difference
        if excess <= 1:
            return n_seeds, n_images
        shared = min(truth.shared, truth.over_images)
        of_runs, of_images = truth.over_runs - shared, truth.over_images - shared
        allowed = (difference / stdtrit(truth.df_images, [1 - ALPHA / 2 / self.n_tests, POWER]).sum()) ** 2
        more_images = max(1, 2 * of_images / allowed)

        def suffices(seeds: int) -> bool:
            both, more_df = shared * n_seeds / seeds / more_images, max(seeds - 1, 1) / max(n_seeds - 1, 1)
            runs = of_runs * n_seeds / seeds + both, truth.df_runs * more_df
            grown = Estimate(0, *runs, of_images / more_images + both, both, truth.df_images * more_images)
            return Power(grown, self.n_tests, self.df_by_seed * more_df).detectable <= difference

        more_than_enough = ceil(4 * n_seeds * excess**2)
        seeds = bisect_left(range(more_than_enough), True, n_seeds, key=suffices)
        return seeds, ceil(n_images * more_images)
