"""Any task's scores with their intervals, and the paired difference between two sets of predictions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.scoring.intervals import RESAMPLES, bootstrap, cases_of, interval, swaps

Floats = NDArray[np.float64]
# From rows and their [resample, row] weights to each score's [resample] values, NaN where it has none.
Statistic = Callable[[pd.DataFrame, Floats], Mapping[str, Floats]]


def estimates(statistic: Statistic, rows: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Each score, and under `intervals` its 95% percentile bootstrap interval. None where there is none."""
    return _with_intervals(lambda weights: statistic(rows, weights), rows, seed)


def paired_difference(
    statistic: Statistic, rows: pd.DataFrame, baseline: pd.DataFrame, seed: int
) -> dict[str, Any]:
    """As `estimates`, with two-sided `p_values` from swapping the two in random cases.

    Both tables have the same images in the same order.
    """

    def difference(weights: Floats) -> dict[str, Floats]:
        theirs = statistic(baseline, weights)
        return {name: score - theirs[name] for name, score in statistic(rows, weights).items()}

    found = _with_intervals(difference, rows, seed)
    both = pd.concat([rows.assign(role="predictions"), baseline.assign(role="baseline")], ignore_index=True)
    as_large = {name: 0 for name in found["intervals"] if found[name] is not None}
    for kept in swaps(np.random.default_rng(seed), _cases(rows)):
        one, other = (statistic(both, np.hstack([each, 1 - each])) for each in (kept, 1 - kept))
        for name in as_large:
            rounding = 1e-11 * (1 + np.abs(one[name]))  # which must not break a tie
            as_large[name] += int((np.abs(one[name] - other[name]) >= abs(found[name]) - rounding).sum())
    p_values = {name: (count + 1) / (RESAMPLES + 1) for name, count in as_large.items()}
    return found | {"p_values": dict.fromkeys(found["intervals"]) | p_values}


def count_cases(rows: pd.DataFrame) -> int:
    return int(_cases(rows).max()) + 1


def with_interval(scores: Mapping[str, Any], name: str, digits: int = 3) -> str:
    """One of the `estimates` as text, such as `0.803 [0.771, 0.834]`."""
    if scores[name] is None:
        return "none"
    ends = scores["intervals"][name]
    return f"{scores[name]:.{digits}f}" + (f" [{ends[0]:.{digits}f}, {ends[1]:.{digits}f}]" if ends else "")


def _with_intervals(
    scores: Callable[[Floats], Mapping[str, Floats]], rows: pd.DataFrame, seed: int
) -> dict[str, Any]:
    found = {name: float(values[0]) for name, values in scores(np.ones((1, len(rows)))).items()}
    intervals: dict[str, list[float] | None] = dict.fromkeys(found)  # one case gives none
    if (cases := _cases(rows)).any():
        rng = np.random.default_rng(seed)
        drawn = bootstrap(lambda weights: np.column_stack(list(scores(weights).values())), rng, cases)
        intervals = dict(zip(found, map(interval, drawn.T), strict=True))
    return {name: None if np.isnan(value) else value for name, value in found.items()} | {
        "intervals": intervals
    }


def _cases(rows: pd.DataFrame) -> NDArray[np.intp]:
    """An image may have several rows, one for each attribute or run."""
    images = rows.drop_duplicates("image_id")
    return cases_of(images)[pd.Index(images["image_id"]).get_indexer(rows["image_id"])]
