"""The split-plot ANOVA: every run is scored on each test set under each test conditioning.

Neither pingouin nor statsmodels has a mixed ANOVA with several factors of each kind.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import fdtrc

from lesion_agreement.scoring.segmentation import TEST_KEYS
from lesion_agreement.study.statistics.run_model import SEED, Matrix, RunModel, Term

ALPHA = 0.05
RESIDUAL = "Residual"
NO_VARIATION = 1e-20  # a sum of squares below this is rounding error
COLUMNS = ["term", "stratum", "df", "ss", "f", "p", "error", "df_error", "epsilon", "p_by_seed"]


@dataclass(frozen=True)
class FTest:
    f: float = nan
    p: float = nan
    df_error: float = nan
    epsilon: float = nan


def holm(p: pd.Series) -> pd.Series:
    """Adjust a family's p values by Holm's method."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def term_name(term: Term) -> str:
    return " * ".join(term)


def strata(scores: Matrix) -> Iterator[tuple[Term, Matrix]]:
    """Rotate [run, test set, test conditioning] scores into each stratum's [run, contrast] coordinates."""
    by_set, by_conditioning = (helmert(n_levels, full=True) for n_levels in scores.shape[1:])
    rotated = by_set @ scores @ by_conditioning.T
    parts = {
        (): rotated[:, :1, :1] - rotated[:, 0, 0].mean(),
        (TEST_KEYS[0],): rotated[:, 1:, :1],
        (TEST_KEYS[1],): rotated[:, :1, 1:],
        tuple(TEST_KEYS): rotated[:, 1:, 1:],
    }
    return ((within, part.reshape(len(scores), -1)) for within, part in parts.items() if part.size)


def sum_of_squares(basis: Matrix, values: Matrix) -> float:
    total = float(np.square(basis.T @ values).sum())
    return total if total > NO_VARIATION else 0.0


def f_test(effect: Matrix, error: Matrix, values: Matrix) -> FTest:
    """Test an effect, with both degrees of freedom scaled by Greenhouse and Geisser's epsilon."""
    df, df_error, k = effect.shape[1], error.shape[1], values.shape[1]
    if not (ss_error := sum_of_squares(error, values)):
        return FTest()
    f = (sum_of_squares(effect, values) / df) / (ss_error / df_error)
    noise = error.T @ values
    dimensions = ss_error**2 / np.square(noise.T @ noise).sum()  # how many independent columns it is worth
    return FTest(f, fdtrc(df * dimensions, df_error * dimensions, f), df_error * k, dimensions / k)


def pools(model: RunModel, values: Matrix) -> bool:
    """Whether the residual may be the error, in place of each term's own variation between blocks.

    Blocks remove only what a seed does to all runs. If it moves some together, such as those of one model,
    the pooled error is too small for some terms. Bonferroni's bound covers the ways to group the runs.
    """
    tests = np.array([f_test(shared, rest, values).p for shared, rest in model.shared_noise.values()])
    return not (model.repeated or (tests * np.isfinite(tests).sum() < ALPHA).any())


def split_plot(model: RunModel, scores: Matrix) -> pd.DataFrame:
    """A row per term, block and residual of each stratum, from [run, test set, test conditioning] scores."""
    rows = []
    for within, values in strata(scores):
        stratum, k = term_name(("run", *within)), values.shape[1]
        pooled = pools(model, values)
        for term, basis in model.effects.items():
            if not term and not within:
                continue
            own = model.by_seed.get(term)
            by_seed = FTest() if own is None else f_test(*own, values)
            # A test set's own effect is averaged over runs, so what a seed does to all of them is its noise.
            if own is not None and not (pooled and term):
                test, error = by_seed, term_name((*SEED, *term, *within))
            else:
                test, error = f_test(basis, model.residual, values), RESIDUAL
            row = [term_name((*term, *within)), stratum, basis.shape[1] * k, sum_of_squares(basis, values)]
            tested = error if test.f >= 0 else ""
            rows.append([*row, test.f, test.p, tested, test.df_error, test.epsilon, by_seed.p])
        blocks = {term_name((*SEED, *within)): model.by_seed[()][1]} if model.blocked else {}
        for name, part in (blocks | {RESIDUAL: model.residual}).items():
            if part.size:
                row = [name, stratum, part.shape[1] * k, sum_of_squares(part, values)]
                rows.append([*row, nan, nan, "", nan, nan, nan])
    return pd.DataFrame(rows, columns=COLUMNS)
