"""One interval for training again and for other test images, which are two crossed sources of chance.

The variance between runs holds the noise of a run on single images, and so does the bootstrap's. Their sum
less that shared part is the whole (a two-way random model), with Satterthwaite's degrees of freedom.
"""

from dataclasses import dataclass, replace
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from lesion_agreement.study.statistics.anova import ALPHA, NO_VARIATION
from lesion_agreement.study.statistics.run_model import Matrix

ENDS = [ALPHA / 2, 1 - ALPHA / 2]


class Resampled(NamedTuple):
    scores: Matrix  # [resample, run]
    n_cases: int


@dataclass(frozen=True)
class Estimate:
    value: float
    over_runs: Any  # the variances, which are arrays for simulated studies
    df_runs: float
    over_images: Any = 0
    shared: float = 0
    df_images: float = inf

    @property
    def variance(self) -> Any:
        return self.over_runs + np.maximum(self.over_images - self.shared, 0)

    @property
    def df(self) -> Any:
        df_runs = self.df_runs or inf  # of a lone run, whose variance counts as 0
        squares = (
            self.over_runs**2 / df_runs + (self.over_images**2 + self.shared**2 / df_runs) / self.df_images
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            both = np.maximum(self.variance**2 / squares, min(df_runs, self.df_images))
        return np.where(self.variance == self.over_runs, self.df_runs, both)[()]

    @property
    def error(self) -> float:
        return self.variance**0.5 if self.variance > NO_VARIATION else nan

    @property
    def interval(self) -> Matrix:
        return self.value + self.error * stdtrit(self.df, ENDS)

    @property
    def p(self) -> float:
        return 2 * stdtr(self.df, -abs(self.value) / self.error)


class Estimator(NamedTuple):
    """The estimate is `weights @ scores`. Its variance over runs is the squared norm of `noise @ scores`."""

    weights: Matrix
    noise: Matrix
    df: int

    def __call__(self, scores: Matrix, resampled: Resampled | None = None) -> Estimate:
        used = (self.weights != 0) | self.noise.any(axis=0)
        scores = np.where(used, scores, 0)  # the other runs may lack a score
        over_runs = float(np.square(self.noise @ scores).sum())
        estimate = Estimate(float(self.weights @ scores), over_runs, self.df)
        if resampled is None:
            return estimate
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
