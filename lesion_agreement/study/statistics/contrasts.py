"""Differences between the levels of each factor, in points (hundredths) or in the units of a distance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import nan

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from lesion_agreement.scoring.intervals import bootstrap_means, cases_of
from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import SPLIT_KEYS, as_overrides, level_order
from lesion_agreement.study.results import Results
from lesion_agreement.study.run_scores import from_means
from lesion_agreement.study.statistics.run_model import SEED, Matrix
from lesion_agreement.study.statistics.split_plot import ALPHA, NO_VARIATION, pools, sum_of_squares

ALL_TEST_SETS = "(mean)"
_ENDS = [ALPHA / 2, 1 - ALPHA / 2]
_NAMES = ["factor", "level", "reference", "test_set", "test_conditioning", "primary"]
_NUMBERS = [
    "difference",
    "seeds_low",
    "seeds_high",
    "images_low",
    "images_high",
    "df",
    "p",
    "p_holm",
    "p_by_seed",
]


@dataclass(frozen=True)
class Comparison:
    """One level minus another, averaged over the combinations of the other factors that both have."""

    factor: str
    level: str
    reference: str
    weights: Matrix  # [run]: the least-squares estimate is weights @ scores
    by_seed: Matrix  # [seed, run]: the same difference within each seed that has all the runs for it


@dataclass(frozen=True)
class _Estimate:
    weights: Matrix
    difference: float
    variance: float
    df: int

    @property
    def error(self) -> float:
        return self.variance**0.5 if self.variance > NO_VARIATION else nan

    @property
    def interval(self) -> Matrix:
        return self.difference + self.error * stdtrit(self.df, _ENDS)

    @property
    def p(self) -> float:
        return 2 * stdtr(self.df, -abs(self.difference) / self.error)


def comparisons(design: Design) -> tuple[list[Comparison], list[str]]:
    """All fair comparisons, and the factors with a comparison that would mix benchmarks or has no match."""
    model = design.model
    cells = design.runs.iloc[model.cells.argmax(axis=0)].reset_index(drop=True)
    columns = np.hstack([model.cells, *(model.indicators(block)[:, 1:] for block in model.blocks)])
    cell_means = np.linalg.pinv(columns)[: len(cells)]
    seeds = model.indicators(SEED).T if model.blocked else np.empty((0, len(design.runs)))
    counts = seeds @ model.cells  # [seed, cell]
    shares = seeds / (counts @ model.cells.T).clip(1)  # a run's, of its cell's mean within a seed
    benchmarks = _benchmarks(design)
    found, refused = [], []
    for factor in design.factors.names:
        if factor in design.factors.parents or factor in SPLIT_KEYS:
            continue
        for level, reference, signs in _pairs(design, cells, factor):
            weights = signs @ cell_means
            by_seed = (shares * (model.cells @ signs))[counts[:, signs != 0].all(axis=1)]
            if signs.any() and np.allclose(weights @ benchmarks, 0):
                found.append(Comparison(factor, level, reference, weights, by_seed))
            else:
                refused.append(factor)
    return found, list(dict.fromkeys(refused))


def contrast_table(
    design: Design, compared: list[Comparison], resampled: Matrix | None, scale: int
) -> pd.DataFrame:
    """A row per comparison, test conditioning and test set, and for the mean over the test sets.

    The primary rows are that mean under the first test conditioning. They are one family for Holm's
    adjustment, and all other rows are another.
    """
    from statsmodels.stats.multitest import multipletests

    sets = {name: [index] for index, name in enumerate(design.test_sets)}
    if len(sets) > 1:
        sets = {ALL_TEST_SETS: list(range(len(sets)))} | sets
    rows = []
    for (column, conditioning), (test_set, chosen) in product(
        enumerate(design.test_conditionings), sets.items()
    ):
        scores = scale * design.scores[:, chosen, column].mean(axis=1)
        draws = None if resampled is None else scale * resampled[:, :, chosen, column].mean(axis=2)
        paired = not pools(design.model, scores[:, None])
        primary = column == 0 and len(chosen) == len(design.test_sets)
        for pair in compared:
            by_seed = _paired(pair, scores)
            estimate = by_seed if paired and by_seed else _pooled(design, pair, scores)
            images = [nan, nan] if draws is None else np.nanquantile(draws @ estimate.weights, _ENDS)
            names = [pair.factor, pair.level, pair.reference, test_set, conditioning, primary]
            tests = [estimate.df or nan, estimate.p, nan, by_seed.p if by_seed else nan]
            rows.append([*names, estimate.difference, *estimate.interval, *images, *tests])
    table = pd.DataFrame(rows, columns=[*_NAMES, *_NUMBERS])
    table = table.astype({"primary": bool} | dict.fromkeys(_NUMBERS, float))
    for _, family in table.dropna(subset="p").groupby("primary"):
        table.loc[family.index, "p_holm"] = multipletests(family["p"], method="holm")[1]
    return table


def resample_images(results: Results, design: Design) -> Matrix | None:
    """[resample, run, test set, test conditioning] scores, or None without scores per image."""
    rng, resampled = np.random.default_rng(0), []
    for name in design.test_sets:
        tests = [results.test_of(row) for row in design.rows[design.rows["test_set"] == name].itertuples()]
        terms = [test.terms for test in tests if test and test.terms is not None]
        if not terms:
            return None
        images = pd.concat(terms, axis=1).sort_index()
        groups = {image: group for test in tests if test for image, group in test.groups.items()}
        cases = cases_of(pd.DataFrame({"group": [groups.get(image, "") for image in images.index]}))
        if not cases.any():
            return None
        means = bootstrap_means(images.to_numpy(), rng, cases)
        by_test = np.split(means, np.cumsum([part.shape[1] for part in terms])[:-1], axis=1)
        scores = np.stack([from_means(results.outcome, part) for part in by_test], axis=1)
        resampled.append(scores.reshape(len(means), len(design.runs), -1))
    return np.stack(resampled, axis=2)


def _pooled(design: Design, pair: Comparison, scores: Matrix) -> _Estimate:
    df = design.model.residual.shape[1]
    variance = sum_of_squares(design.model.residual, scores) / max(df, 1) * (pair.weights @ pair.weights)
    return _Estimate(pair.weights, float(pair.weights @ scores), float(variance), df)


def _paired(pair: Comparison, scores: Matrix) -> _Estimate | None:
    """A paired t test over the seeds, which holds whatever runs with one seed share."""
    differences, n_seeds = pair.by_seed @ scores, len(pair.by_seed)
    if n_seeds < 2:
        return None
    variance = differences.var(ddof=1) / n_seeds
    return _Estimate(pair.by_seed.mean(axis=0), differences.mean(), variance, n_seeds - 1)


def _pairs(design: Design, cells: pd.DataFrame, factor: str) -> Iterator[tuple[str, str, Matrix]]:
    """Names and [cell] weights. Nested factors split their parent's levels: `best` at 0.5, `best` at 0.7."""
    keys = [factor, *design.factors.nested_in(factor)]
    own = list(cells[keys].itertuples(index=False, name=None))
    others = [
        tuple(row) for row in cells[[name for name in design.factors.names if name not in keys]].to_numpy()
    ]
    cell_of = {level: {others[i]: i for i in range(len(cells)) if own[i] == level} for level in set(own)}

    def name(level: tuple[str, ...]) -> str:
        nested = as_overrides(dict(zip(keys[1:], level[1:], strict=True)))
        return (level[0] or "unset") + (f" ({nested})" if nested else "")

    for reference, level in combinations(sorted(cell_of, key=lambda level: list(map(level_order, level))), 2):
        closer = (reference[0], *level[1:])
        if closer in cell_of and closer not in (reference, level):
            continue  # `best` at 0.7 has `random` at 0.7 to compare with, and needs none at 0.5
        matched = cell_of[level].keys() & cell_of[reference].keys()
        signs = np.zeros(len(cells))
        for match in matched:
            signs[[cell_of[level][match], cell_of[reference][match]]] = 1 / len(matched), -1 / len(matched)
        yield name(level), name(reference), signs


def _benchmarks(design: Design) -> Matrix:
    """[run, benchmark] indicators of test images and scoring settings. A fair difference cancels each."""
    versions = design.rows.groupby("run", sort=False)["test_digest"].agg(" ".join)
    for key in design.scoring_keys:
        versions += " " + design.runs[key]
    return pd.get_dummies(versions).to_numpy(float)
