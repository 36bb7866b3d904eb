"""All the statistics of a study in one call."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.study.ceiling import Ceiling, study_ceiling
from lesion_agreement.study.design import Design, Replicates, find_design
from lesion_agreement.study.means import mean_scores, subgroup_scores
from lesion_agreement.study.results import Results
from lesion_agreement.study.statistics.anova import flat_anova, residual_checks, split_plot_anova
from lesion_agreement.study.statistics.contrasts import comparisons, contrast_table
from lesion_agreement.study.statistics.resampling import image_terms


@dataclass(frozen=True)
class Analysis:
    """A table is empty, and a value NaN, where the runs cannot give it."""

    results: Results
    design: Design
    anova: pd.DataFrame
    anova_flat: pd.DataFrame
    contrasts: pd.DataFrame
    not_contrasted: list[str]  # factors with levels that no fair pair of runs compares
    checks: pd.DataFrame
    ceiling: Ceiling
    means: pd.DataFrame
    subgroups: pd.DataFrame

    def label(self, folder: RunFolder) -> str:
        """Name a run's folder by its levels and replicate, and by its fold in a cross-validation."""
        run = next(run for run, folders in self.results.folders.items() if folder in folders)
        fold = self.results.runs[folder].settings.get("left_out_fold")
        return self.design.label(run) + ("" if fold is None else f", fold {fold}")


def analyze(results: Results, replicates: Replicates | None = None, by: Sequence[str] = ()) -> Analysis:
    design = find_design(results, replicates)
    compared, not_contrasted = comparisons(design)
    terms = image_terms(results, design)
    return Analysis(
        results=results,
        design=design,
        anova=split_plot_anova(design),
        anova_flat=flat_anova(design),
        contrasts=contrast_table(design, compared, terms, results.measure),
        not_contrasted=not_contrasted,
        checks=residual_checks(design),
        ceiling=study_ceiling(results, design),
        means=mean_scores(results, design, terms),
        subgroups=subgroup_scores(results, design, terms, by),
    )
