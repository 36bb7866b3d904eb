"""Folds and split seeds as replicates."""

from typing import Literal

import pandas as pd

from lesion_agreement.errors import UserError
from lesion_agreement.study.factors import DATA_KEYS, FOLD, SPLIT_KEYS, fixes
from lesion_agreement.study.results import ABSENT, NONE, Results
from lesion_agreement.tasks import SEGMENTATION

Replicates = Literal["seeds", "splits"]
# What is made from a split's training part exists once for each split. By key: the level without it.
_MADE_PER_SPLIT = {"data.synthetic": NONE, "selection.table": ABSENT}


def varied_splits(rows: pd.DataFrame) -> list[str]:
    return [key for key in SPLIT_KEYS if key in rows and rows[key].nunique() > 1]


def with_replicates(
    rows: pd.DataFrame, results: Results, replicates: Replicates | None
) -> tuple[pd.DataFrame, list[str], str]:
    """The rows with their replicate as `seed`, the settings left to compare, and the word for a replicate.

    By default the folds of a table made elsewhere are the replicates. A study's splits are where none has
    several seeds, except in segmentation.
    """
    splits = varied_splits(rows)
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
    """Each split has its own folder of twins, for example. Those folders are one level."""
    for key, without in _MADE_PER_SPLIT.items():
        if key in rows and splits:
            used = rows[rows[key] != without]
            if used[key].nunique() > 1 and fixes(used, splits, key):
                rows = rows.assign(**{key: rows[key].where(rows[key] == without, "the split's own")})
    return rows
