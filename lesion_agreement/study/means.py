"""Each configuration's mean score with its interval."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lesion_agreement.study.design import ALL_RUNS, Design
from lesion_agreement.study.results import Results
from lesion_agreement.study.samples import Sample
from lesion_agreement.study.statistics.uncertainty import mean_of


def mean_table(results: Results, design: Design, samples: Iterable[Sample]) -> pd.DataFrame:
    """Return for each sample the mean of all runs, then of each configuration that was tested on it."""
    names, rows = np.array(list(design.configurations.values())), []
    outcome, limits = results.outcome, (0, 1) if results.measure.is_share else (-np.inf, np.inf)
    for sample in samples:
        tested = np.isfinite(sample.scores)
        groups = {name: [(names == name) & tested] for name in dict.fromkeys(names[tested].tolist())}
        for name, runs in ({ALL_RUNS: [runs for [runs] in groups.values()]} | groups).items():
            estimate = mean_of(np.array(runs, float))(sample.scores, sample.resampled)
            low, high = estimate.interval.clip(*limits)
            figures = {outcome: estimate.value, f"{outcome}_low": low, f"{outcome}_high": high}
            rows.append(sample.subgroup | figures | {"configuration": name, "test_set": sample.test_set})
    return pd.DataFrame(rows)
