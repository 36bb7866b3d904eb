"""Which runs are compared with which, as weights for their scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import SPLIT_KEYS, as_overrides, level_order
from lesion_agreement.study.statistics.run_model import SEED, Matrix, added
from lesion_agreement.study.statistics.uncertainty import Estimator


@dataclass(frozen=True)
class Comparison:
    """One level minus another, averaged over the combinations of the other factors that both have."""

    names: tuple[str, str, str]  # the factor, the level and the reference
    pooled: Estimator  # by least squares, with the residual as its error
    by_seed: Estimator | None = None  # a paired t test, which holds whatever runs with one seed share
    blocked: bool = False  # then a finding must also hold seed by seed


def comparisons(design: Design, own: Design, rows: pd.DataFrame) -> tuple[list[Comparison], list[str]]:
    """List the fair comparisons among the runs of `rows`, and the factors with one that is not fair.

    `own` is the design of those that were not imported.
    """
    # Each run's test images and scoring settings. A fair difference cancels each of these benchmarks.
    digests = rows.drop_duplicates(["run", "test_set"]).groupby("run")["test_digest"].agg(" ".join)
    versions = design.runs[design.scoring_keys].assign(digests=digests).fillna("").agg(" ".join, axis=1)
    benchmarks = pd.get_dummies(versions).to_numpy(float)
    fair, refused = [], []
    for pair in (*_of_factors(design, own), *_of_imported(design, rows["run"])):
        if pair.pooled.weights.any() and np.allclose(pair.pooled.weights @ benchmarks, 0):
            fair.append(pair)
        else:
            refused.append(pair.names[0])
    return fair, refused


def _of_factors(design: Design, own: Design) -> Iterator[Comparison]:
    """Compare the levels of each factor among the runs of `own`, with weights for all runs of `design`."""
    model, places = own.model, np.eye(len(design.runs))[design.runs.index.get_indexer(own.runs.index)]
    cells = own.runs.iloc[model.cells.argmax(axis=0)].reset_index(drop=True)
    columns = np.hstack([model.cells, *(model.indicators(block)[:, 1:] for block in model.blocks)])
    cell_means = np.linalg.pinv(columns)[: len(cells)] @ places
    seeds = model.indicators(SEED).T if model.blocked else np.empty((0, len(own.runs)))
    counts = seeds @ model.cells  # [seed, cell]
    shares = seeds / (counts @ model.cells.T).clip(1)  # a run's, of its cell's mean within a seed
    for factor in own.factors.names:
        if factor in own.factors.parents or factor in SPLIT_KEYS:
            continue
        for level, reference, signs in _pairs(own, cells, factor):
            pooled = _pooled(signs @ cell_means, model.residual.T @ places)
            by_seed = (shares * (model.cells @ signs))[counts[:, signs != 0].all(axis=1)] @ places
            yield Comparison((factor, level, reference), pooled, _paired(by_seed), model.blocked)


def _of_imported(design: Design, runs: pd.Series) -> Iterator[Comparison]:
    """Compare each imported method with every other configuration. Their seeds form no blocks."""
    names = pd.Series(design.configurations).str.replace(r"^model=(?!.*=)", "", regex=True)
    groups = pd.get_dummies(names.where(names.index.isin(runs)), dtype=float)
    residual = added(np.diag(groups.sum(axis=1)), (groups / groups.sum() ** 0.5).to_numpy())
    means, imported = groups / groups.sum(), set(names[design.imported])
    for reference, level in combinations(sorted(groups, key=lambda name: name in imported), 2):
        if level in imported:
            weights = (means[level] - means[reference]).to_numpy()
            yield Comparison(
                ("model", level, reference), _pooled(weights, residual.T * names.index.isin(runs))
            )


def _pooled(weights: Matrix, residual: Matrix) -> Estimator:
    """`residual` is an orthonormal basis, as [degree of freedom, run]."""
    return Estimator(weights, residual * np.sqrt(weights @ weights / max(len(residual), 1)), len(residual))


def _paired(by_seed: Matrix) -> Estimator | None:
    """`by_seed` has the [seed, run] weights of the difference within each seed."""
    if (n_seeds := len(by_seed)) < 2:
        return None
    weights = by_seed.mean(axis=0)
    return Estimator(weights, (by_seed - weights) / np.sqrt(n_seeds * (n_seeds - 1)), n_seeds - 1)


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
