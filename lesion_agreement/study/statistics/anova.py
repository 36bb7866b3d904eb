"""A design's ANOVA tables, with their effect sizes, and checks of what they assume.

The main one is split-plot: every run is scored on each test set under each test conditioning. Neither
pingouin nor statsmodels has a mixed ANOVA with several factors of each kind.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import helmert
from scipy.special import fdtrc

from lesion_agreement.scoring.segmentation import TEST_KEYS
from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import NOT_DESIGNABLE
from lesion_agreement.study.statistics.run_model import SEED, Matrix, RunModel, Term

ALPHA = 0.05
RESIDUAL = "Residual"
NO_VARIATION = 1e-20  # a sum of squares below this is rounding error
_COLUMNS = ["term", "stratum", "df", "ss", "f", "p", "error", "df_error", "epsilon", "p_by_seed"]
MIN_DF = 4
PAPER_ORDER = 3
REPLICATE = "replicate"  # the blocks' term, where they are not seeds
_FIRST_COLUMNS = ["term", "stratum", "df", "ss", "f", "p", "eta_squared"]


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
    return pd.DataFrame(rows, columns=_COLUMNS)


def split_plot_anova(design: Design) -> pd.DataFrame:
    """Return `anova.csv`, which tests each term against the error of its own stratum."""
    table = _with_effect_sizes(split_plot(design.model, design.scores), design)
    blocks = {r"^seed(?=$| \* )": "seed" if design.replicate == "seed" else REPLICATE}
    return table.replace({"term": blocks, "error": blocks}, regex=True)


def flat_anova(design: Design) -> pd.DataFrame:
    """Return `anova_flat.csv`, the paper's table: up to third order, with every row taken as independent."""
    model, rows, df_error, ss_error = design.model, {}, 0, 0.0
    for within, values in strata(design.scores):
        terms = [term for term in model.terms if len(term) + len(within) <= PAPER_ORDER]
        for term in terms if within else terms[1:]:  # the first is the mean
            if (basis := model.effect(term, terms, [])).size:
                rows[*term, *within] = basis.shape[1] * values.shape[1], sum_of_squares(basis, values)
        fitted = model.span(terms)
        df_error += (len(values) - fitted.shape[1]) * values.shape[1]
        ss_error += np.square(values - fitted @ (fitted.T @ values)).sum()

    factors = [*design.factors.names, *TEST_KEYS]
    ordered = sorted(rows, key=lambda term: (len(term), [factors.index(name) for name in term]))
    table = pd.DataFrame([(term_name(term), *rows[term]) for term in ordered], columns=["term", "df", "ss"])
    table = table.astype({"term": str, "df": int, "ss": float})
    f = table["ss"] / table["df"] * (df_error / ss_error if ss_error > NO_VARIATION else nan)
    table = table.assign(f=f, p=fdtrc(table["df"], df_error, f))
    if df_error:
        table.loc[len(table)] = [RESIDUAL, df_error, ss_error, nan, nan]
    return _with_effect_sizes(table.assign(stratum="flat"), design)


def is_interaction(table: pd.DataFrame) -> pd.Series:
    return table["term"].map(lambda term: " * " in term).astype(bool)


def _with_effect_sizes(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Add eta squared, the share of the paper's designable variation, and main effects over the model's."""
    ss = table["ss"].astype(float)
    parts = [term.split(" * ") for term in table["term"]]
    designable = [len(p) <= PAPER_ORDER and not {*NOT_DESIGNABLE, RESIDUAL} & set(p) for p in parts]
    main = [is_designable and len(p) == 1 for is_designable, p in zip(designable, parts, strict=True)]

    def share(wanted: list[bool], of: float) -> pd.Series:
        return ss.where(np.array(wanted, dtype=bool)) / (of if of > NO_VARIATION else nan)

    table = table.assign(
        eta_squared=share([True] * len(ss), design.scores.var() * design.scores.size),
        designable_share=share(designable, ss[designable].sum()),
        relative_to_model=share(main, ss[table["term"] == "model"].sum()),
    )
    return table[[*_FIRST_COLUMNS, *table.columns.drop(_FIRST_COLUMNS)]]


def residual_checks(design: Design) -> pd.DataFrame:
    """Return a row per assumption that can be checked. A small `p` speaks against it."""
    basis, df = design.model.residual, design.model.residual.shape[1]
    residuals = basis @ (basis.T @ design.scores.mean(axis=(1, 2)))
    rows = []
    if df >= MIN_DF and residuals @ residuals >= NO_VARIATION:
        freedom = np.square(basis).sum(axis=1)
        free = freedom > 1e-9  # a combination's only run is fitted exactly
        spread = np.sqrt(residuals @ residuals / df * freedom[free])
        values = pd.Series(residuals[free] / spread, design.runs.index[free])
        largest = values.abs().idxmax()
        t = abs(values[largest]) * np.sqrt((df - 1) / max(df - values[largest] ** 2, NO_VARIATION))
        outlier = min(2 * stats.t.sf(t, df - 1) * len(values), 1.0)
        rows.append(["No run is an outlier", f"Bonferroni t test; the farthest is {largest}", outlier])
        # With two seeds the residuals come in mirrored pairs, which both of these tests would count twice.
        if np.median(design.model.replicates) > 2:
            rows.append(["Residuals are normal", "Shapiro-Wilk", stats.shapiro(values).pvalue])
            for factor in design.factors.names:
                groups = [group for _, group in values.groupby(design.runs[factor]) if len(group) > 2]
                # So do those of a lone factor's two levels within a seed.
                if len(groups) > 1 and design.model.cells.shape[1] > 2:
                    p = stats.levene(*groups).pvalue
                    rows.append([f"Equal spread at each level of {factor}", "Brown-Forsythe", p])
    return pd.DataFrame(rows, columns=["assumption", "test", "p"]).dropna().astype({"p": float})
