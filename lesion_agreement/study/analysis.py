"""All the statistics of a study in one call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.study.ceiling import Ceiling, study_ceiling
from lesion_agreement.study.design import ALL_RUNS, Design, Replicates, find_design
from lesion_agreement.study.results import Results
from lesion_agreement.study.samples import ALL_TEST_SETS, Sample, subgroups, whole_test_sets
from lesion_agreement.study.statistics.anova import flat_anova, residual_checks, split_plot_anova
from lesion_agreement.study.statistics.contrasts import contrast_table
from lesion_agreement.study.statistics.resampling import Terms, image_terms
from lesion_agreement.study.statistics.uncertainty import mean_of
from lesion_agreement.tasks import MEASURED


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
    terms = image_terms(results, design)
    wholes, parts = list(whole_test_sets(results, design, terms)), list(subgroups(results, design, terms, by))
    contrasts, not_contrasted = contrast_table(design, wholes, results.measure)
    scores = [_method_scores(results, design, terms)]
    for other in further:
        own = find_design(other, replicates)
        scores.append(_method_scores(other, own, image_terms(other, own)))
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
        means=_stated_means(results, design, wholes),
        subgroups=_mean_table(results, design, parts).assign(
            format_version=results.table["format_version"].iloc[0]
        ),
        comparison=pd.concat(scores, ignore_index=True),
        names=names or {},
    )


def _mean_table(results: Results, design: Design, samples: Iterable[Sample]) -> pd.DataFrame:
    """Return for each sample the mean of all runs, then of each configuration that was tested on it."""
    names, rows = np.array(list(design.configurations.values())), []
    outcome, is_share = results.outcome, results.measure.is_share
    limits = 0 if is_share or outcome in MEASURED else -np.inf, 1 if is_share else np.inf
    for sample in samples:
        tested = np.isfinite(sample.scores)
        groups = {name: [(names == name) & tested] for name in dict.fromkeys(names[tested].tolist())}
        for name, runs in ({ALL_RUNS: [runs for [runs] in groups.values()]} | groups).items():
            estimate = mean_of(np.array(runs, float))(sample.scores, sample.resampled)
            low, high = estimate.interval.clip(*limits)
            figures = {outcome: estimate.value, f"{outcome}_low": low, f"{outcome}_high": high}
            rows.append(sample.subgroup | figures | {"configuration": name, "test_set": sample.test_set})
    return pd.DataFrame(rows)


def _stated_means(results: Results, design: Design, wholes: Iterable[Sample]) -> pd.DataFrame:
    """Return the means on each test set, under the first test conditioning."""
    samples = (each for each in wholes if each.conditioning == design.test_conditionings[0])
    return _mean_table(results, design, (each for each in samples if each.test_set != ALL_TEST_SETS))


def _method_scores(results: Results, design: Design, terms: Terms) -> pd.DataFrame:
    """Return one outcome's rows of `comparison.csv`: one for each test set and configuration."""
    outcome, first = results.outcome, design.test_conditionings[0]
    means = _stated_means(results, design, whole_test_sets(results, design, terms))
    means = means.rename(columns={outcome: "mean", f"{outcome}_low": "low", f"{outcome}_high": "high"})
    rows = design.rows[design.rows["test_conditioning"] == first]
    rows = rows.assign(
        configuration=rows["run"].map(design.configurations), imported=rows["run"].isin(design.imported)
    )
    runs = rows.groupby(["test_set", "configuration", "imported"], sort=False).size().reset_index(name="runs")
    return (
        runs.merge(means)
        .sort_values("imported", kind="stable")
        .assign(outcome=outcome, covers_images=bool(terms))
    )
