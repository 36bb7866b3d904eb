"""Differences between the levels of each factor, in points (hundredths) or in the units of a distance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import nan

import numpy as np
import pandas as pd

from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import SPLIT_KEYS, as_overrides, level_order
from lesion_agreement.study.statistics.resampling import Terms, resampled_mean
from lesion_agreement.study.statistics.run_model import SEED, Matrix
from lesion_agreement.study.statistics.split_plot import pools
from lesion_agreement.study.statistics.uncertainty import ENDS, Estimator, Resampled
from lesion_agreement.tasks import Outcome

ALL_TEST_SETS = "(mean)"
_NAMES = ["factor", "level", "reference", "test_set", "test_conditioning", "primary"]
_NUMBERS = [
    *("difference", "low", "high", "df", "p", "p_holm", "detectable", "seeds_needed", "images_needed"),
    *("seeds_low", "seeds_high", "p_seeds", "p_by_seed", "images_low", "images_high"),
]


@dataclass(frozen=True)
class Comparison:
    """One level minus another, averaged over the combinations of the other factors that both have."""

    factor: str
    level: str
    reference: str
    weights: Matrix  # [run]: the least-squares estimate is weights @ scores
    by_seed: Matrix  # [seed, run]: the same difference within each seed that has all the runs for it


def comparisons(design: Design) -> tuple[list[Comparison], list[str]]:
    """List the fair comparisons, and the factors with one that would mix benchmarks or has no match."""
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
    design: Design, compared: list[Comparison], terms: Terms, measure: Outcome
) -> pd.DataFrame:
    """Return a row per comparison, test conditioning and test set, and for the mean over the test sets.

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
        scores = measure.scale * design.scores[:, chosen, column].mean(axis=1)
        names = [design.test_sets[index] for index in chosen]
        draws = resampled_mean(terms, names, conditioning, measure.scale) if compared else None
        paired = not pools(design.model, scores[:, None])
        primary = column == 0 and len(chosen) == len(design.test_sets)
        n_images = sum(len(terms[name, conditioning].terms) for name in names if terms)
        for pair in compared:
            by_seed = _paired(pair)
            estimator = by_seed if paired and by_seed else _pooled(design, pair)
            names_of_row = pair.factor, pair.level, pair.reference, test_set, conditioning, primary
            row = dict(zip(_NAMES, names_of_row, strict=True))
            row |= _figures(estimator, scores, draws) | {"p_by_seed": by_seed(scores).p if by_seed else nan}
            if primary and measure.is_share and estimator.df:
                seeds, images = estimator(scores, draws).needs(1, design.runs["seed"].nunique(), n_images)
                row |= {"seeds_needed": seeds, "images_needed": images if draws else nan}
            rows.append(row)
    table = pd.DataFrame(rows, columns=[*_NAMES, *_NUMBERS])
    table = table.astype({"primary": bool} | dict.fromkeys(_NUMBERS, float))
    for _, family in table.dropna(subset="p").groupby("primary"):
        table.loc[family.index, "p_holm"] = multipletests(family["p"], method="holm")[1]
    return table


def _figures(estimator: Estimator, scores: Matrix, draws: Resampled | None) -> dict[str, float]:
    """Compute one contrast's columns. Without replicates, only the interval over images is known."""
    by_runs = estimator(scores)
    whole = estimator(scores, draws) if estimator.df else by_runs
    images = np.nanquantile(draws.scores @ estimator.weights, ENDS) if draws else [nan, nan]
    figures = {"difference": whole.value, "df": whole.df or nan, "p": whole.p, "p_seeds": by_runs.p}
    for over, ends in {"": whole.interval, "seeds_": by_runs.interval, "images_": images}.items():
        figures[f"{over}low"], figures[f"{over}high"] = ends
    return figures | {"detectable": whole.detectable}


def _pooled(design: Design, pair: Comparison) -> Estimator:
    df = design.model.residual.shape[1]
    noise = design.model.residual.T * np.sqrt(pair.weights @ pair.weights / max(df, 1))
    return Estimator(pair.weights, noise, df)


def _paired(pair: Comparison) -> Estimator | None:
    """A paired t test over the seeds, which holds whatever runs with one seed share."""
    if (n_seeds := len(pair.by_seed)) < 2:
        return None
    weights = pair.by_seed.mean(axis=0)
    return Estimator(weights, (pair.by_seed - weights) / np.sqrt(n_seeds * (n_seeds - 1)), n_seeds - 1)


def _pairs(design: Design, cells: pd.DataFrame, factor: str) -> Iterator[tuple[str, str, Matrix]]:
    """Yield two levels' names and [cell] weights. A nested factor splits a level, as in `best` at 0.5."""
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
