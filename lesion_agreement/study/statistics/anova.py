"""The two ANOVA tables of a design, with their effect sizes, and checks of what they assume."""

from math import nan

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import fdtrc

from lesion_agreement.scoring.segmentation import TEST_KEYS
from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import NOT_DESIGNABLE
from lesion_agreement.study.statistics.split_plot import (
    NO_VARIATION,
    RESIDUAL,
    split_plot,
    strata,
    sum_of_squares,
    term_name,
)

MIN_DF = 4
PAPER_ORDER = 3
REPLICATE = "replicate"  # the blocks' term, where they are not seeds
_FIRST_COLUMNS = ["term", "stratum", "df", "ss", "f", "p", "eta_squared"]


def split_plot_anova(design: Design) -> pd.DataFrame:
    """Return `anova.csv`, which tests each term against the error of its own stratum."""
    table = _with_effect_sizes(split_plot(design.model, design.scores), design)
    if design.replicate == "seed":
        return table
    return table.replace(
        {column: {r"^seed(?=$| \* )": REPLICATE} for column in ("term", "error")}, regex=True
    )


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
