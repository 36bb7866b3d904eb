"""Checks of what the tests assume, on each run's mean score."""

import numpy as np
import pandas as pd
from scipy import stats

from lesion_agreement.study.design import Design
from lesion_agreement.study.statistics.split_plot import NO_VARIATION, seed_sharing, strata, term_name

MIN_DF = 4


def sharing_assumption(design: Design) -> str:
    return f"A {design.replicate} moves all runs alike"


def run_residuals(design: Design, scale: int) -> pd.DataFrame:
    """`fitted`, `residual` (times `scale`) and `standardized`, by run. Empty with too little to check."""
    basis = design.model.residual
    means = design.scores.mean(axis=(1, 2))
    residuals, freedom = basis @ (basis.T @ means), np.square(basis).sum(axis=1)
    table = pd.DataFrame({"fitted": means - residuals, "residual": scale * residuals}, design.runs.index)
    if basis.shape[1] < MIN_DF or residuals @ residuals < NO_VARIATION:
        return table.iloc[:0].assign(standardized=0.0)
    free = freedom > 1e-9  # a combination's only run is fitted exactly
    spread = np.sqrt(residuals @ residuals / basis.shape[1] * freedom[free])
    return table[free].assign(standardized=residuals[free] / spread)


def residual_checks(design: Design, residuals: pd.DataFrame) -> pd.DataFrame:
    """A row per assumption that can be checked. A small `p` speaks against it."""
    rows = []
    for within, values in strata(design.scores):
        stratum = term_name(("run", *within))
        rows.append(
            [sharing_assumption(design), f"F test, stratum {stratum}", seed_sharing(design.model, values)]
        )
    if len(residuals):
        values, df = residuals["standardized"], design.model.residual.shape[1]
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
