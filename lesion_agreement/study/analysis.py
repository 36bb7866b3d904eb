"""All the statistics of a study in one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.study.ceiling import Ceiling, study_ceiling
from lesion_agreement.study.design import Design, Replicates, find_design
from lesion_agreement.study.means import mean_table, method_scores
from lesion_agreement.study.results import Results
from lesion_agreement.study.samples import ALL_TEST_SETS, subgroups, whole_test_sets
from lesion_agreement.study.statistics.anova import flat_anova, residual_checks, split_plot_anova
from lesion_agreement.study.statistics.contrasts import contrast_table
from lesion_agreement.study.statistics.resampling import image_terms


@dataclass(frozen=True)
class Analysis:
    """A table is empty, and a value NaN, where the runs cannot give it."""

    results: Results
    design: Design
    anova: pd.DataFrame
    anova_flat: pd.DataFrame
    contrasts: pd.DataFrame  # the `primary` rows are each test set's
    subgroup_contrasts: pd.DataFrame
    not_contrasted: list[str]  # factors with levels that no fair pair of runs compares
    checks: pd.DataFrame
    ceiling: Ceiling
    means: pd.DataFrame  # by configuration and test set, with intervals, under the first test conditioning
    subgroups: pd.DataFrame
    comparison: pd.DataFrame  # the same means, for every outcome that was asked for
    names: Mapping[str, str]  # what the user calls a level or a test set

    @property
    def stated(self) -> pd.DataFrame:
        """The contrasts that the findings state: each test set's, under the first test conditioning."""
        is_first = self.contrasts["test_conditioning"] == self.design.test_conditionings[0]
        return self.contrasts[self.contrasts["primary"] & is_first]

    def label(self, folder: RunFolder) -> str:
        """Name a run's folder by its levels and replicate, and by its fold in a cross-validation."""
        run = next(run for run, folders in self.results.folders.items() if folder in folders)
        fold = self.results.runs[folder].settings.get("left_out_fold")
        return self.design.label(run) + ("" if fold is None else f", fold {fold}")


def analyze(
    results: Results,
    replicates: Replicates | None = None,
    by: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    further: Sequence[Results] = (),  # the same runs with other outcomes
) -> Analysis:
    design = find_design(results, replicates)
    terms, first = image_terms(results, design), design.test_conditionings[0]
    wholes, parts = list(whole_test_sets(results, design, terms)), list(subgroups(results, design, terms, by))
    contrasts, not_contrasted = contrast_table(design, wholes, results.measure)
    stated = [each for each in wholes if each.conditioning == first and each.test_set != ALL_TEST_SETS]
    scores = [method_scores(results, design, terms)]
    for other in further:
        own = find_design(other, replicates)
        scores.append(method_scores(other, own, image_terms(other, own)))
    return Analysis(
        results=results,
        design=design,
        anova=split_plot_anova(design.complete),
        anova_flat=flat_anova(design.complete),
        contrasts=contrasts,
        subgroup_contrasts=contrast_table(design, parts, results.measure)[0],
        not_contrasted=not_contrasted,
        checks=residual_checks(design.complete),
        ceiling=study_ceiling(results, design),
        means=mean_table(results, design, stated),
        subgroups=mean_table(results, design, parts).assign(
            format_version=results.table["format_version"].iloc[0]
        ),
        comparison=pd.concat(scores, ignore_index=True),
        names=names or {},
    )
