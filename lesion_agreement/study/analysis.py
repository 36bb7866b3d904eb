"""All the statistics of a study in one call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.runs.naming import BUILT_IN
from lesion_agreement.study import samples
from lesion_agreement.study.ceiling import Ceiling, study_ceiling
from lesion_agreement.study.design import ALL_RUNS, Design, Replicates, find_design
from lesion_agreement.study.results import Results
from lesion_agreement.study.statistics.anova import flat_anova, residual_checks, split_plot_anova
from lesion_agreement.study.statistics.contrasts import contrast_table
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
    subgroups: pd.DataFrame
    comparison: pd.DataFrame  # means with their intervals, by outcome, test set and configuration
    names: Mapping[str, str]  # what the user calls a level or a test set

    @property
    def stated(self) -> pd.DataFrame:
        """The contrasts that the findings state: each test set's, under the first test conditioning."""
        is_first = self.contrasts["test_conditioning"] == self.design.conditioning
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
    terms = samples.image_terms(results, design)
    parts = list(samples.parts_of_test_sets(results, design, terms, by))
    wholes = list(samples.whole_test_sets(results, design, terms))
    contrasts, not_contrasted = contrast_table(design, wholes, results.measure)
    scores = [_method_scores(results, design, terms)]
    for other in further:
        own = find_design(other, replicates)
        scores.append(_method_scores(other, own, samples.image_terms(other, own)))
    columns = [results.outcome + end for end in ("", "_low", "_high")]
    version = results.table["format_version"].iloc[0]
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
        subgroups=_mean_table(results, design, parts, columns).assign(format_version=version),
        comparison=pd.concat(scores, ignore_index=True),
        names={BUILT_IN: "the standard loss", **(names or {})},
    )


def _mean_table(
    results: Results, design: Design, parts: Iterable[samples.Sample], columns: Sequence[str]
) -> pd.DataFrame:
    """Return for each sample the mean of all runs, then of each configuration that was tested on it.

    `columns` name the mean, and the ends of its interval.
    """
    names, rows = np.array(list(design.configurations.values())), []
    is_share = results.measure.is_share
    limits = 0 if is_share or results.outcome in MEASURED else -np.inf, 1 if is_share else np.inf
    for sample in parts:
        tested = np.isfinite(sample.scores)
        groups = {name: [(names == name) & tested] for name in dict.fromkeys(names[tested].tolist())}
        for name, runs in ({ALL_RUNS: [runs for [runs] in groups.values()]} | groups).items():
            estimate = mean_of(np.array(runs, float))(sample.scores, sample.resampled)
            figures = dict(zip(columns, [estimate.value, *estimate.interval.clip(*limits)], strict=True))
            rows.append(sample.subgroup | figures | {"configuration": name, "test_set": sample.test_set})
    return pd.DataFrame(rows)


def _method_scores(results: Results, design: Design, terms: samples.Terms) -> pd.DataFrame:
    """Return one outcome's rows of `comparison.csv`: one for each test set and configuration."""
    tests = samples.each_test_set(results, design, terms, design.conditioning)
    rows = design.stated.assign(imported=design.stated["run"].isin(design.imported))
    runs = rows.groupby(["test_set", "configuration", "imported"], sort=False).size().reset_index(name="runs")
    table = runs.merge(_mean_table(results, design, tests, ["mean", "low", "high"]))
    table = table.sort_values("imported", kind="stable")
    return table.assign(outcome=results.outcome, covers_images=bool(terms))
