"""A results table as an experiment: its runs, their factors, and what they were tested on."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.scoring.segmentation import TEST_KEYS
from lesion_agreement.study.factors import (
    ABSENT,
    DATA_KEYS,
    FOLD,
    SPLIT_KEYS,
    Factors,
    as_overrides,
    find_factors,
    fixes,
    ordered,
)
from lesion_agreement.study.results import NONE, Results
from lesion_agreement.study.statistics.run_model import RunModel
from lesion_agreement.tasks import SEGMENTATION, TASKS

ALL_RUNS = "all runs"
Replicates = Literal["seeds", "splits"]
# What is made from a split's training part exists once for each split. By key: the level without it.
_MADE_PER_SPLIT = {"data.synthetic": NONE, "selection.table": ABSENT}


@dataclass(frozen=True)
class Design:
    """The runs of a study. Not every run need have been scored on every test set."""

    rows: pd.DataFrame  # by run, test set, test conditioning; with `score`, and the test set's `stored_name`
    runs: pd.DataFrame  # the settings and the seed, indexed by run
    factors: Factors
    notes: list[str]
    scoring_keys: list[str]  # the settings that differ between runs and change what a score means
    replicate: str  # what the column `seed` counts: also "fold" or "split"
    imported: list[str]  # the runs made elsewhere, whose seeds and settings have nothing to do with ours

    @cached_property
    def test_sets(self) -> list[str]:
        return ordered(self.rows["test_set"])

    @cached_property
    def test_conditionings(self) -> list[str]:
        """The commonest first."""
        counts = self.rows["test_conditioning"].value_counts()
        return sorted(ordered(counts.index), key=lambda name: -counts[name])

    @property
    def conditioning(self) -> str:
        """The test conditioning that the findings are stated for."""
        return self.test_conditionings[0]

    @cached_property
    def stated(self) -> pd.DataFrame:
        """The rows of that test conditioning, with each run's `configuration`."""
        rows = self.rows[self.rows["test_conditioning"] == self.conditioning]
        return rows.assign(configuration=rows["run"].map(self.configurations))

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """[run, test set, test conditioning], with NaN for a gap."""
        cells = pd.MultiIndex.from_product([self.runs.index, self.test_sets, self.test_conditionings])
        scores = self.rows.set_index(["run", *TEST_KEYS])["score"].reindex(cells)
        return scores.to_numpy(float).reshape(cells.levshape)

    @cached_property
    def model(self) -> RunModel:
        return RunModel(self.runs, self.factors)

    def part(self, rows: pd.DataFrame) -> "Design":
        return replace(self, rows=rows, runs=self.runs.loc[rows["run"].unique()])

    @cached_property
    def own(self) -> "Design":
        """Without the imported runs."""
        part = self.part(self.rows[~self.rows["run"].isin(self.imported)])
        return replace(part, factors=find_factors(part.runs), imported=[])

    @cached_property
    def complete(self) -> "Design":
        """The largest block of own runs and tests with no gap, for the ANOVA. Runs weigh more than tests."""
        rows = self.own.rows

        def choices(key: str) -> list[list[str]]:
            patterns = {frozenset(levels) for _, levels in rows.groupby("run")[key]}
            patterns |= {frozenset.intersection(*patterns), *(frozenset([level]) for level in rows[key])}
            return sorted(map(ordered, filter(None, patterns)), key=lambda p: ("none" not in p, p))

        def block(test_sets: list[str], conditionings: list[str]) -> pd.DataFrame:
            inside = rows[rows["test_set"].isin(test_sets) & rows["test_conditioning"].isin(conditionings)]
            return inside[
                inside.groupby("run")["run"].transform("size") == len(test_sets) * len(conditionings)
            ]

        blocks = (block(*choice) for choice in product(*map(choices, TEST_KEYS)))
        return self.own.part(max(blocks, key=lambda block: len(block) * block["run"].nunique()))

    @cached_property
    def levels(self) -> dict[str, dict[str, str]]:
        """The levels that tell each run's configuration from the others."""
        names = self.own.factors.names or self.factors.names
        return {
            run: settings[["model"] if run in self.imported else names].to_dict()
            for run, settings in self.runs.iterrows()
        }

    @cached_property
    def configurations(self) -> dict[str, str]:
        """The name of each run's combination of levels."""
        return {run: as_overrides(levels) or ALL_RUNS for run, levels in self.levels.items()}

    def label(self, run: str) -> str:
        """Name a run by its levels and replicate."""
        replicate = f"{self.replicate}={self.runs['seed'][run]}"
        return f"{self.configurations[run]}, {replicate}" if self.factors.names else replicate

    def shown(self, column: str) -> str:
        return self.replicate if column == "seed" else column

    @property
    def test_factors(self) -> list[str]:
        return [key for key, n_levels in zip(TEST_KEYS, self.scores.shape[1:], strict=True) if n_levels > 1]


def find_design(results: Results, replicates: Replicates | None = None) -> Design:
    rows = results.table.assign(score=results.table[results.outcome], stored_name=results.table["test_set"])
    rows, renamed = _split_changed_test_sets(rows)
    rows, settings, replicate = _with_replicates(rows, results, replicates)
    orders = {key: ordered(rows[key]) for key in [*settings, "run", *TEST_KEYS]}
    rows = rows.sort_values(
        list(orders), key=lambda levels: levels.map({v: i for i, v in enumerate(orders[levels.name])})
    ).reset_index(drop=True)
    runs = rows.drop_duplicates("run").set_index("run")[settings]
    scoring_keys = [
        key for key in TASKS[results.task].scoring_keys if key in runs and runs[key].nunique() > 1
    ]
    imported = [folder.name for folder, record in results.runs.items() if record.imported]
    imported = imported if len(imported) < len(runs) else []
    return Design(rows, runs, find_factors(runs), renamed, scoring_keys, replicate, imported)


def _split_changed_test_sets(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Give each version of a test set its own name, unless the versions follow the data or its split."""
    split = [key for key in (*SPLIT_KEYS, "data.test_fraction", "data.digest", "data.root") if key in rows]
    names, notes = rows["test_set"].copy(), []
    for name, tests in rows.groupby("test_set"):
        if (n_versions := tests["test_digest"].nunique()) == 1:
            continue
        if fixes(tests, split, "test_digest"):
            notes.append(
                f"The test set {name} has {n_versions} versions, which follow the data or its split. Only "
                "runs that were scored on the same masks are contrasted. For one holdout, keep data.root: "
                "add data with data.extra=DIR, and clean it with data.decisions=FILE or data.corrections=DIR."
            )
        else:
            names[tests.index] = f"{name}@" + tests["test_digest"].str[:8]
            notes.append(
                f"The test set {name} changed between runs, so its versions count as different test sets: "
                f"{some_of(sorted(set(names[tests.index])))}."
            )
    return rows.assign(test_set=names), notes


def _with_replicates(
    rows: pd.DataFrame, results: Results, replicates: Replicates | None
) -> tuple[pd.DataFrame, list[str], str]:
    """Return the rows with their replicate as `seed`, the settings to compare, and a word for a replicate.

    By default the folds of a table made elsewhere are the replicates. Outside segmentation, so are a
    study's splits, if each has only one seed.
    """
    splits = [key for key in SPLIT_KEYS if key in rows and rows[key].nunique() > 1]
    rows = _merge_levels_made_per_split(rows, splits)
    if replicates == "splits" and not splits:
        raise UserError(f"replicates=splits needs runs that differ in one of {', '.join(SPLIT_KEYS)}.")
    by_default = FOLD in splits or (splits and results.task != SEGMENTATION and fixes(rows, splits, "seed"))
    if replicates == "seeds" or not (replicates or by_default):
        return rows, results.settings, "seed"

    # Every split has its own digest. That is no change of the data, unless other keys fail to explain it.
    explaining = [key for key in DATA_KEYS if key in rows]
    explained = ["data.digest"] if "data.digest" in rows and fixes(rows, explaining, "data.digest") else []
    settings = [key for key in results.settings if key not in (*splits, *explained)]
    noun = "fold" if splits in (["data.fold"], [FOLD]) else "split"
    return rows.assign(seed=rows[splits].agg("/".join, axis=1)), settings, noun


def _merge_levels_made_per_split(rows: pd.DataFrame, splits: list[str]) -> pd.DataFrame:
    """Make one level of values that differ only by split, such as each split's own folder of twins."""
    for key, without in _MADE_PER_SPLIT.items():
        if key in rows and splits:
            used = rows[rows[key] != without]
            if used[key].nunique() > 1 and fixes(used, splits, key):
                rows = rows.assign(**{key: rows[key].where(rows[key] == without, "the split's own")})
    return rows
