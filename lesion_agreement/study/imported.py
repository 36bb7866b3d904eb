"""A results table made elsewhere, or a `results.csv` of ours read back."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.errors import UserError, counted, refuse_newer, some_of
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import numbers_in, read_table
from lesion_agreement.runs.naming import MAIN_LEVELS
from lesion_agreement.study.factors import FOLD, REFERENCES_FIRST, as_overrides
from lesion_agreement.study.outcomes import BASELINES, describe
from lesion_agreement.study.results import BOOKKEEPING, KEYS, SCORES, Results, with_defaults
from lesion_agreement.tasks import MEASURED, SEGMENTATION, TASKS, Direction

_DEFAULTS = {"seed": "0", "test_set": "test", "test_conditioning": "none"}
_SEED_COLUMNS = ("seed", "replicate", "replication", "repeat", "repetition", "run")
_FOLD_COLUMNS = (FOLD, "data.fold", "cv_fold", "kfold", "k_fold", "fold_id", "fold_index", "test_fold")
_STATISTIC = re.compile(
    r"means?|average|avg|median|(sub)?total|sum|overall|summary|std|sd|std?dev|deviation|variance|sem|stderr|ci|iqr"
)
_BESIDE_A_STATISTIC = re.compile(r"grand|standard|dev|se|of|over|across|all|seeds|folds|runs")
_NO_SCORE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


def load_table(
    path: Path,
    outcome: str | None = None,
    factors: Sequence[str] = (),
    task: str | None = None,
    better: Direction | None = None,
) -> Results:
    """Read a table with a row per run, test set and test conditioning.

    `factors` names further columns that describe a training. Those with a dot in their name need not be.
    """
    outcome, *factors = (name.lower().replace(" ", "_") for name in [outcome or "", *factors])
    table = read_table(path, [*KEYS, *SCORES, *_FOLD_COLUMNS, *factors, *([outcome] if outcome else [])])
    table = table.rename(columns=unescape_cell).reset_index(drop=True)
    if table.empty:
        raise UserError(f"{path} has no rows.")
    ours = {"run", "outcome", "format_version"} <= set(table)
    task = task or _task_of(table)
    version = _scores_version(table, task, path)
    outcome = outcome or str(table["outcome"].iloc[0] if ours else TASKS[task].main_outcome)
    for column in [outcome, *factors]:
        if column not in table:
            raise UserError(
                f"{path} has no column {column!r}, only {some_of(table, 20)}. "
                "Name the score's column with outcome=NAME and further factors with factors=[NAME,...]."
            )
    if outcome in KEYS:
        raise UserError(f"outcome={outcome} is a factor. Name the column that holds the scores.")

    notes: list[str] = []
    if not ours:
        for name, spellings in (FOLD, _FOLD_COLUMNS), ("seed", _SEED_COLUMNS):
            table = table.rename(columns=dict.fromkeys(table.filter(spellings).columns[:1], name))
        table, notes = _without_summaries(table, factors, path)
    table, unscored = _with_scores(table, outcome, path)
    notes += unscored
    baselines = {name: numbers_in(table[name]) for name in BASELINES if name in table and name != outcome}
    defaults = {key: level for key, level in _DEFAULTS.items() if key not in table}
    table = with_defaults(table).assign(**baselines, **defaults)
    scores = [*TASKS[task].outcomes, *(BASELINES if task == "synthesis" else ()), outcome]
    keys = [key for key in KEYS if key in table]
    extras = [column for column in table if column not in {*KEYS, *scores, *BOOKKEEPING}]
    if not ours:
        table = table.assign(**{column: _one_spelling(table[column]) for column in [*keys, *extras]})
    for key in table.filter([*keys, FOLD]):
        if empty := (table[key] == "").sum():
            raise UserError(f"{path}: {key} is empty in {counted(empty, 'row')}. Fill it in.")

    # In our own table, the settings stand before the bookkeeping, and a user's remarks after it.
    our_settings = list(takewhile(lambda column: column not in BOOKKEEPING, table)) if ours else []
    further = [column for column in extras if column in [*our_settings, *factors, FOLD] or "." in column]
    if len(repeated := table.loc[table.duplicated([*keys, *further]), [*keys, *further]]):
        raise UserError(
            f"{path} has several rows for {as_overrides(repeated.iloc[0])}. Name the columns that tell them "
            "apart with factors=[NAME,...], number the replicates in a column seed, or remove the copies."
        )
    if unused := [column for column in extras if column not in further]:
        notes.append(f"Columns not used: {some_of(unused, 10)}. To make one a factor, give factors=[NAME].")
    settings = [*(key for key in MAIN_LEVELS if key in table), "seed", *further]
    if not ours:
        names = table[settings].assign(seed="seed" + table["seed"]).agg("-".join, axis=1)
        ambiguous = names.nunique() < len(table.drop_duplicates(settings))
        table["run"] = table.groupby(settings).ngroup().astype(str) + "-" + names if ambiguous else names
    columns = [*keys, *(score for score in scores if score in table), *further, *BOOKKEEPING]
    table = table.reindex(columns=list(dict.fromkeys(columns)), fill_value="")
    table = table.assign(outcome=outcome, format_version=version, synthetic=table["synthetic"].str.lower())
    return Results(path.name, table, settings, outcome, notes, task, better=better)


def _task_of(table: pd.DataFrame) -> str:
    """Name the first task whose main score the table has. Any overlap of masks means segmentation."""
    if (TASKS[SEGMENTATION].outcomes.keys() - MEASURED) & set(table):
        return SEGMENTATION
    return next((task for task in TASKS if TASKS[task].main_outcome in table), SEGMENTATION)


def _scores_version(table: pd.DataFrame, task: str, path: Path) -> int:
    """Return the table's format version, and stop where rows of several versions were pasted together."""
    versions = set(numbers_in(table["format_version"]).dropna()) if "format_version" in table else set()
    newest = int(max(versions, default=1))
    refuse_newer(path, newest, TASKS[task].scores_version)
    if len(versions) > 1:
        raise UserError(
            f"{path} has rows of several format versions, whose scores were measured differently and do not "
            "compare. Repeat the train commands of the older rows, and analyse their study again."
        )
    return newest


def _without_summaries(table: pd.DataFrame, factors: list[str], path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Drop the rows of means, spreads and totals, which would pass for further runs."""
    # In any other column the word may be a level, as in pooling=mean.
    keys = table.filter([key for key in (*KEYS, FOLD) if key not in factors])
    marks = keys.map(_is_statistic)
    is_summary = marks.any(axis=1)
    if is_summary.all():
        raise UserError(f"{path} has only summaries of runs. The tests need a row for each seed or fold.")
    for column, cells in table[~is_summary].filter(["seed", FOLD]).items():
        is_number = numbers_in(cells).notna()
        numbered = is_number if is_number.any() else cells.str.contains(r"\d")  # 0, or else seed0
        if numbered.any() and (strays := set(cells[~numbered]) - {""}):
            raise UserError(
                f"{path}: {column} holds {some_of(sorted(strays))} among numbers. Remove those rows if they "
                "summarise others, and number them if they are runs of their own."
            )
    named = dict.fromkeys(f"{column}={cell}" for column in keys for cell in keys.loc[marks[column], column])
    note = f"Left out as summaries of other rows: {counted(is_summary.sum(), 'row')} ({some_of(named)})."
    return table[~is_summary], [note] if named else []


def _is_statistic(cell: str) -> bool:
    """Whether a cell names a statistic, like `average of 3 seeds` and unlike `mean_teacher`."""
    words = [
        word for word in re.findall(r"[^\W\d_]{2,}", cell.lower()) if not _BESIDE_A_STATISTIC.fullmatch(word)
    ]
    return bool(words) and all(map(_STATISTIC.fullmatch, words))


def _with_scores(table: pd.DataFrame, outcome: str, path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Keep the rows that have a score, and turn it into a number."""
    blank = table[outcome].str.lower().isin(_NO_SCORE)
    notes = [f"Left out: {counted(blank.sum(), 'row')} with no {outcome}."] if blank.any() else []
    text = table.loc[~blank, outcome].str.normalize("NFKC")
    if text.empty:
        raise UserError(f"{path}: the column {outcome} is empty.")
    scores = numbers_in(text.str.rstrip("% "))
    if (wrong := ~np.isfinite(scores)).any():
        found = some_of(map(repr, text[wrong]))
        raise UserError(f"{path}: {outcome} holds {found}. Write numbers, with no separator of thousands.")
    if not describe(outcome).is_share:
        grouped = text.str.fullmatch(r"[1-9]\d{0,2},\d{3}")  # thousands, unless other commas are decimal
        for marked in text.str.endswith("%"), grouped & grouped.equals(text.str.contains(",")):
            if marked.any() and not marked.all():
                raise UserError(
                    f"{path}: {outcome} holds both {text[marked].iloc[0]} and {text[~marked].iloc[0]}. "
                    "Write all in one unit, with no separator of thousands."
                )
        return table[~blank].assign(**{outcome: scores}), notes
    scores = scores.mask(text.str.endswith("%"), scores / 100)
    if scores.median() > 1 and scores.between(0, 100).all() and not scores.between(0, 1, "right").any():
        scores /= 100
        notes.append(f"The values of {outcome} lie between 1 and 100, and were read as percentages.")
    if not (valid := scores.between(0, 1)).all():
        raise UserError(
            f"{path}: {outcome} holds {some_of(text[~valid])}. Give all from 0 to 1, or all in percent."
        )
    return table[~blank].assign(**{outcome: scores}), notes


def _one_spelling(levels: pd.Series) -> pd.Series:
    """Levels that differ in case, a final full stop, or how an accent or number is written, are one."""
    plain = levels.str.normalize("NFKC").str.lower().str.removesuffix(".")
    spelled = levels.groupby(plain).transform("first").mask(plain.isin(REFERENCES_FIRST), plain)
    numbers = numbers_in(plain)
    return spelled.mask(np.isfinite(numbers), numbers.map("{:.15g}".format))
