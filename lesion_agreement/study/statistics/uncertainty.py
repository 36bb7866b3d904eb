"""One interval for training again and for other test images, which are two crossed sources of chance.

The variance between runs holds the noise of a run on single images, and so does the bootstrap's. Their sum
less that shared part is the whole (a two-way random model), with Satterthwaite's degrees of freedom.
"""

from dataclasses import dataclass, replace
from math import ceil, inf, nan
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from lesion_agreement.study.statistics.run_model import Matrix
from lesion_agreement.study.statistics.split_plot import ALPHA, NO_VARIATION

ENDS = [ALPHA / 2, 1 - ALPHA / 2]
POWER = 0.8
_MOST_SEEDS = 1000


class Resampled(NamedTuple):
    scores: Matrix  # [resample, run]
    n_cases: int


@dataclass(frozen=True)
class Estimate:
    value: float
    over_runs: float  # the variances
    df_runs: float
    over_images: float = 0
    shared: float = 0
    df_images: float = inf

    @property
    def variance(self) -> float:
        return self.over_runs + max(self.over_images - self.shared, 0)

    @property
    def df(self) -> float:
        if self.variance == self.over_runs:
            return self.df_runs
        df_runs = self.df_runs or inf  # of a lone run, whose variance counts as 0
        squares = (
            self.over_runs**2 / df_runs + (self.over_images**2 + self.shared**2 / df_runs) / self.df_images
        )
        return max(self.variance**2 / squares, min(df_runs, self.df_images))

    @property
    def error(self) -> float:
        return self.variance**0.5 if self.variance > NO_VARIATION else nan

    @property
    def interval(self) -> Matrix:
        return self.value + self.error * stdtrit(self.df, ENDS)

    @property
    def p(self) -> float:
        return 2 * stdtr(self.df, -abs(self.value) / self.error)

    @property
    def detectable(self) -> float:
        """The true difference that would give p < ALPHA with the probability POWER."""
        return self.error * stdtrit(self.df, [ENDS[1], POWER]).sum()

    def needs(self, difference: float, n_seeds: int, n_images: int) -> tuple[float, float]:
        """Seeds and test images that make `difference` detectable.

        More images are asked for only where their own variance would take over half of what is allowed.
        """
        if not self.detectable > difference:
            return (nan, nan) if np.isnan(self.detectable) else (n_seeds, n_images)
        shared = min(self.shared, self.over_runs, self.over_images)
        of_runs, of_images = self.over_runs - shared, self.variance - self.over_runs
        allowed = (difference / stdtrit(inf, [ENDS[1], POWER]).sum()) ** 2
        more_images = max(1, 2 * of_images / allowed)
        for seeds in range(n_seeds, _MOST_SEEDS):
            both = shared * n_seeds / seeds / more_images
            grown = replace(
                self,
                over_runs=of_runs * n_seeds / seeds + both,
                df_runs=self.df_runs * max(seeds - 1, 1) / max(n_seeds - 1, 1),
                over_images=of_images / more_images + both,
                shared=both,
                df_images=self.df_images * more_images,
            )
            if grown.detectable <= difference:
                return seeds, ceil(n_images * more_images)
        return nan, nan


class Estimator(NamedTuple):
    """The estimate is `weights @ scores`. Its variance over runs is the squared norm of `noise @ scores`."""

    weights: Matrix
    noise: Matrix
    df: int

    def __call__(self, scores: Matrix, resampled: Resampled | None = None) -> Estimate:
        estimate = Estimate(
            float(self.weights @ scores), float(np.square(self.noise @ scores).sum()), self.df
        )
        if resampled is None:
            return estimate
        used = (self.weights != 0) | self.noise.any(axis=0)
        shifts = (resampled.scores - scores)[:, used]
        shifts = shifts[np.isfinite(shifts).all(axis=1)]
        if len(shifts) < 2:
            return estimate
        unbiased = resampled.n_cases / (resampled.n_cases - 1)
        return replace(
            estimate,
            over_images=unbiased * float((shifts @ self.weights[used]).var()),
            shared=unbiased * float((shifts @ self.noise[:, used].T).var(axis=0).sum()),
            df_images=resampled.n_cases - 1,
        )


def mean_of(groups: Matrix) -> Estimator:
    """Estimate the mean of the groups' means. `groups` is [group, run], and a group's runs are replicates."""
    sizes = groups.sum(axis=1)
    weights, own_size = (groups.T / sizes).mean(axis=1), sizes @ groups
    centred = np.diag(groups.sum(axis=0)) - groups.T @ (groups / sizes[:, None])
    scales = weights * np.sqrt(own_size / (own_size - 1).clip(1))
    return Estimator(weights, (scales[:, None] * centred)[own_size > 0], int((sizes - 1).sum()))
