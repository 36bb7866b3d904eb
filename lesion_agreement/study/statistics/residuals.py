"""Checks of what the tests assume, on each run's mean score."""

import numpy as np
import pandas as pd
from scipy import stats

from lesion_agreement.study.design import Design
from lesion_agreement.study.statistics.split_plot import NO_VARIATION

MIN_DF = 4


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
