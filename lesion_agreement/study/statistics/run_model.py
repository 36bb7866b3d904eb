"""The linear model of the runs, as orthonormal bases of shape [run, degrees of freedom].

A sum of squares is the squared length of a projection on one of them. The bases depend only on the
design, so every error stratum, contrast and residual check shares them. Sums of squares are of type II,
which stays defined with nested factors, unequal replicates and empty cells.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.errors import UserError
from lesion_agreement.study.factors import Factors

Matrix = NDArray[np.float64]
Term = tuple[str, ...]  # () is the mean
MAX_TERMS = 256
SEED: Term = ("seed",)


class RunModel:
    def __init__(self, runs: pd.DataFrame, factors: Factors) -> None:
        self._runs, self._factors = runs, factors
        self._indicators: dict[Term, Matrix] = {}
        self.full: Term = tuple(factors.names)
        self.cells = self.indicators(self.full)  # [run, combination of levels]
        n_cells, n_seeds = self.cells.shape[1], runs["seed"].nunique()
        # Blocks must link all combinations, else they would absorb an effect, and leave an error term.
        rank = self.span([self.full, SEED]).shape[1]
        self.blocked = n_seeds > 1 and rank == n_cells + n_seeds - 1 and rank < len(runs)
        self.blocks: list[Term] = [SEED] if self.blocked else []
        # Several seeds of one split are repeats within a block, and no evidence about other splits.
        self.repeated = self.blocked and self.indicators((*self.full, *SEED)).shape[1] < len(runs)
        self.residual = added(np.eye(len(runs)), self.span([self.full, *self.blocks]))
        self.terms = self._terms()

    @property
    def replicates(self) -> NDArray[np.int_]:
        """The number of runs of each combination of levels."""
        return self.cells.sum(axis=0).astype(int)

    @cached_property
    def effects(self) -> dict[Term, Matrix]:
        """Each term that the runs can estimate, the mean first."""
        bases = {term: self.effect(term, self.terms, self.blocks if term else []) for term in self.terms}
        return {term: basis for term, basis in bases.items() if basis.size}

    @cached_property
    def by_seed(self) -> dict[Term, tuple[Matrix, Matrix]]:
        """Each term's effect, and how it differs between seeds. For the mean, that is the blocks."""
        if not self.blocked:
            return {}
        with_seed = [(*term, *SEED) for term in self.terms]
        pairs = {}
        for term in self.effects:
            # With runs missing, a seed's effect on the other terms would leak into this one.
            leaks = [other for other in with_seed if not self._contains(other[:-1], term)]
            effect = self.effect(term, self.terms, leaks)
            error = self.effect((*term, *SEED), with_seed, [self.full])
            if effect.size and error.size:
                pairs[term] = effect, error
        return pairs

    @cached_property
    def shared_noise(self) -> dict[Term, tuple[Matrix, Matrix]]:
        """The residual in two parts: what runs with one seed and one level of a term share, and the rest."""
        if not self.blocked:
            return {}
        fitted = self.span([self.full, SEED])
        shared = {term: added(self.indicators((*term, *SEED)), fitted) for term in self.effects}
        parts = {term: (basis, added(self.residual, basis)) for term, basis in shared.items()}
        return {term: (basis, rest) for term, (basis, rest) in parts.items() if basis.size and rest.size}

    def effect(self, term: Term, terms: list[Term], always: list[Term]) -> Matrix:
        """What `term` adds to `always` and to those of `terms` that do not contain it."""
        others = [other for other in terms if not self._contains(other, term)]
        return added(self.indicators(term), self.span([*others, *always]))

    def indicators(self, term: Term) -> Matrix:
        if term not in self._indicators:
            codes = self._runs.groupby([np.zeros(len(self._runs)), *term], sort=False).ngroup().to_numpy()
            self._indicators[term] = np.eye(codes.max() + 1)[codes]
        return self._indicators[term]

    def span(self, terms: Iterable[Term]) -> Matrix:
        sets = {term: set(term) for term in terms}
        largest = [term for term, names in sets.items() if not any(names < other for other in sets.values())]
        nothing = np.empty((len(self._runs), 0))
        return added(np.hstack([nothing, *map(self.indicators, largest)]), nothing)

    def _contains(self, other: Term, term: Term) -> bool:
        """A nested factor contains its parent: the thresholds say which runs are `best`."""
        parents = {name for name in self.full if set(self._factors.nested_in(name)) & set(other)}
        return set(term) <= {*other, *parents} and not set(other) < set(term)

    def _terms(self) -> list[Term]:
        """All terms up to the lowest order that tells all combinations apart."""
        terms: list[Term] = []
        for order in range(len(self.full) + 1):
            terms += combinations(self.full, order)
            if len(terms) > MAX_TERMS:
                raise UserError(
                    f"The runs differ in {', '.join(self.full)}, which make more than "
                    f"{MAX_TERMS} terms. Keep unrelated sweeps in separate studies, with output_dir=DIR."
                )
            if self.span(terms).shape[1] == self.cells.shape[1]:
                break
        return terms


def added(columns: Matrix, basis: Matrix) -> Matrix:
    """An orthonormal basis of what `columns` span beyond the orthonormal `basis`."""
    vectors, lengths, _ = np.linalg.svd(columns - basis @ (basis.T @ columns), full_matrices=False)
    return vectors[:, lengths > 1e-8]
