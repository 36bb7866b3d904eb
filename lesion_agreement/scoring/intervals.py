"""The bootstrap over test images: any task's scores with their intervals, and paired differences."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.progress import Progress

RESAMPLES = 2000
_CHUNK = 100  # resamples held in memory at once

Floats = NDArray[np.float64]
# From rows and their [resample, row] weights to each score's [resample] values, NaN where it has none.
Statistic = Callable[[pd.DataFrame, Floats], Mapping[str, Floats]]


def cases_of(rows: pd.DataFrame) -> NDArray[np.intp]:
    """Number each row's case: its image's `group`, or else the image, which may have several rows."""
    groups = rows.groupby("image_id")["group"].transform("first")
    return rows.groupby([groups, rows["image_id"].where(groups == "", "")], sort=False).ngroup().to_numpy()


def bootstrap_means(scores: Floats, rng: np.random.Generator, cases: NDArray[np.intp]) -> Floats:
    """[resample, column] means of [image, column] scores. All columns get the same draws, so they are paired.

    Images with one number in `cases` are drawn together. NaN marks an image that a column lacks; a
    resample with none of a column's images is NaN there.
    """
    by_case = pd.DataFrame(scores).groupby(cases)
    sums, present = by_case.sum().to_numpy(), by_case.count().to_numpy(float)
    with np.errstate(invalid="ignore"):
        return bootstrap(lambda counts: counts @ sums / (counts @ present), rng, np.arange(len(sums)))


def bootstrap(
    statistic: Callable[[Floats], Floats], rng: np.random.Generator, cases: NDArray[np.intp]
) -> Floats:
    """[resample, ...] values of a statistic that takes [resample, row] weights: how often a row was drawn.

    Rows with one number in `cases` are drawn together. Equal generators give equal draws, so paired ones.
    """
    names, numbers = np.unique(cases, return_inverse=True)
    values = []
    for _ in Progress(range(RESAMPLES // _CHUNK), "Resampling"):
        drawn = rng.integers(len(names), size=(_CHUNK, len(names)))
        counts = np.array([np.bincount(row, minlength=len(names)) for row in drawn], dtype=float)
        values.append(statistic(counts[:, numbers]))
    return np.concatenate(values)


def interval(drawn: Floats) -> list[float] | None:
    """The 95% percentile interval of the resamples in which the score exists."""
    known = drawn[np.isfinite(drawn)]
    return np.percentile(known, [2.5, 97.5]).tolist() if len(known) else None


def estimates(statistic: Statistic, rows: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Each score, and under `intervals` its 95% percentile bootstrap interval. None where there is none."""
    found = {name: float(values[0]) for name, values in statistic(rows, np.ones((1, len(rows)))).items()}
    intervals: dict[str, list[float] | None] = dict.fromkeys(found)  # one case gives none
    if (cases := cases_of(rows)).any():
        rng = np.random.default_rng(seed)
        drawn = bootstrap(lambda weights: np.column_stack([*statistic(rows, weights).values()]), rng, cases)
        intervals = dict(zip(found, map(interval, drawn.T), strict=True))
    known = {name: None if np.isnan(value) else value for name, value in found.items()}
    return known | {"intervals": intervals}


def as_table(found: Mapping[str, Any]) -> pd.DataFrame:
    """The `estimates` with a row for each score, and NaN for None."""
    rows = {name: [found[name], *(ends or (None, None))] for name, ends in found["intervals"].items()}
    return pd.DataFrame.from_dict(rows, "index", float, ["value", "low", "high"])


def paired_difference(
    statistic: Statistic, rows: pd.DataFrame, baseline: pd.DataFrame, seed: int
) -> dict[str, Any]:
    """Estimate each score's difference, with two-sided `p_values` from swapping the two in random cases.

    Both tables have the same images in the same order.
    """

    def difference(ours: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
        theirs = statistic(baseline, weights)
        return {name: score - theirs[name] for name, score in statistic(ours, weights).items()}

    found = estimates(difference, rows, seed)
    both = pd.concat([rows.assign(role="predictions"), baseline.assign(role="baseline")], ignore_index=True)
    as_large = {name: 0 for name in found["intervals"] if found[name] is not None}
    rng, cases = np.random.default_rng(seed), cases_of(rows)
    for _ in Progress(range(RESAMPLES // _CHUNK), "Resampling"):
        kept = rng.choice((0.0, 1.0), (_CHUNK, cases.max() + 1))[:, cases]  # 0 where a row's case swaps
        one, other = (statistic(both, np.hstack([each, 1 - each])) for each in (kept, 1 - kept))
        for name in as_large:
            rounding = 1e-11 * (1 + np.abs(one[name]))  # which must not break a tie
            as_large[name] += int((np.abs(one[name] - other[name]) >= abs(found[name]) - rounding).sum())
    p_values = {name: (count + 1) / (RESAMPLES + 1) for name, count in as_large.items()}
    return found | {"p_values": dict.fromkeys(found["intervals"]) | p_values}


def count_cases(rows: pd.DataFrame) -> int:
    return int(cases_of(rows).max()) + 1


def with_interval(scores: Mapping[str, Any], name: str, digits: int = 3) -> str:
    """One of the `estimates` as text, such as `0.803 [0.771, 0.834]`."""
    if scores[name] is None:
        return "none"
    ends = scores["intervals"][name]
    return f"{scores[name]:.{digits}f}" + (f" [{ends[0]:.{digits}f}, {ends[1]:.{digits}f}]" if ends else "")
