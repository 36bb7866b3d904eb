"""Each configuration's mean score with its interval."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lesion_agreement.study.design import ALL_RUNS, Design
from lesion_agreement.study.results import Results
from lesion_agreement.study.samples import ALL_TEST_SETS, Sample, whole_test_sets
from lesion_agreement.study.statistics.resampling import Terms
from lesion_agreement.study.statistics.uncertainty import mean_of
from lesion_agreement.tasks import MEASURED


def mean_table(results: Results, design: Design, samples: Iterable[Sample]) -> pd.DataFrame:
    """Return for each sample the mean of all runs, then of each configuration that was tested on it."""
    names, rows = np.array(list(design.configurations.values())), []
    outcome, limits = (
        results.outcome,
        (0, 1) if results.measure.is_share else (0 if results.outcome in MEASURED else -np.inf, np.inf),
    )
    for sample in samples:
        tested = np.isfinite(sample.scores)
        groups = {name: [(names == name) & tested] for name in dict.fromkeys(names[tested].tolist())}
        for name, runs in ({ALL_RUNS: [runs for [runs] in groups.values()]} | groups).items():
            estimate = mean_of(np.array(runs, float))(sample.scores, sample.resampled)
            low, high = estimate.interval.clip(*limits)
            figures = {outcome: estimate.value, f"{outcome}_low": low, f"{outcome}_high": high}
            rows.append(sample.subgroup | figures | {"configuration": name, "test_set": sample.test_set})
    return pd.DataFrame(rows)


def method_scores(results: Results, design: Design, terms: Terms) -> pd.DataFrame:
    """Return one outcome's rows of `comparison.csv`: one for each test set and configuration."""
    outcome, first = results.outcome, design.test_conditionings[0]
    samples = (each for each in whole_test_sets(results, design, terms) if each.conditioning == first)
    means = mean_table(results, design, (each for each in samples if each.test_set != ALL_TEST_SETS))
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
