"""Reading a table of class probabilities, as `predict`, a run or any other tool writes it."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import TABLE_EXTENSIONS, id_of, match_key, scan
from lesion_agreement.ingest.names import NAME_COLUMNS
from lesion_agreement.io.spreadsheets import escape_cell, unescape_cell
from lesion_agreement.io.tables import numbers_in, peek_columns, read_table

log = logging.getLogger(__name__)

_PREFIXES = ("", "p_", "prob_")
_SUM_TOLERANCE = 0.02  # for probabilities that were rounded


def find_table(path: Path) -> Path:
    """Return the file itself, or a folder's predictions.csv, or else its only table."""
    if not path.is_dir():
        return path
    tables = _tables_in(path)
    chosen = [file for file in tables if file.stem.lower() == "predictions"] or tables
    if len(chosen) != 1:
        found = some_of(file.name for file in tables) or "no CSV file"
        raise UserError(f"{path} holds {found}. Give the table of probabilities itself.")
    return chosen[0]


def read_probabilities(path: Path, classes: Sequence[str]) -> pd.DataFrame:
    """A row per image id. A column for each of `classes` that the file has, then for its further classes."""
    spellings = {escape_cell(prefix + name): name for prefix in _PREFIXES for name in classes}
    cells = read_table(path, [*NAME_COLUMNS, *spellings])
    id_column = next((name for name in NAME_COLUMNS if name in cells), None)
    named = {column: spellings[column] for column in cells.columns if column in spellings}
    if not id_column or not named or len(set(named.values())) < len(named):
        raise UserError(
            f"{path} has the columns {some_of(cells.columns, 12)}. It needs `image`, and one column of "
            f"probabilities for each class: {some_of(classes, 12)}."
        )
    if cells.empty:
        raise UserError(f"{path} has no rows under its header.")

    numbers = cells.drop(columns=id_column).apply(numbers_in).where(lambda each: (each >= 0) & (each <= 1))
    further = _further_classes(path, numbers, list(named))
    for column in [*named, *further]:
        if len(bad := numbers.index[numbers[column].isna()]):
            raise UserError(
                f"{path}, line {bad[0]}: {column} is {cells.at[bad[0], column]!r}"
                f"{f', and {len(bad) - 1} more lines are like it' if len(bad) > 1 else ''}. "
                "Write probabilities, as numbers from 0 to 1."
            )
    found = numbers[[*named, *further]].rename(columns=named | further)
    found = found[[*(name for name in classes if name in found), *further.values()]]
    return _by_image(path, found, cells[id_column])


def unweighted_images(root: Path) -> set[str]:
    """Find the images to which the challenge's table of labels, at or in `root`, gives no weight."""
    paths = _tables_in(root) if root.is_dir() else [root]
    columns, ids = {"image", "score_weight"}, set()
    for path in (path for path in paths if peek_columns(path, columns) == columns):
        cells = read_table(path, columns)
        weights = numbers_in(cells["score_weight"])
        for line, cell in cells["score_weight"][~weights.isin([0, 1])].items():
            raise UserError(f"{path}, line {line}: score_weight is {cell!r}. Write 0 or 1.")
        ids |= set(map(id_of, cells["image"][weights == 0]))
    return ids


def _tables_in(folder: Path) -> list[Path]:
    return [Path(file.path) for file in scan(folder, deep=False).others if file.extension in TABLE_EXTENSIONS]


def _further_classes(path: Path, numbers: pd.DataFrame, named: list[str]) -> dict[str, str]:
    """Find the columns of classes that the truth lacks. Without them, a wrong answer could turn right."""
    prefix = next((each for each in _PREFIXES[1:] if all(name.startswith(each) for name in named)), "")
    others = numbers.drop(columns=named).dropna(axis=1, thresh=len(numbers) // 2 + 1).columns
    further = {name: unescape_cell(name).removeprefix(prefix) for name in others if name.startswith(prefix)}
    if not further or (not prefix and _add_up(numbers[named])):
        return {}
    if not (prefix or _add_up(numbers[[*named, *further]])):
        raise UserError(
            f"{path} has the columns {some_of(further)}, which are no class of the truth. If they are "
            "classes, scale each row to add up to 1; if they are not, remove them."
        )
    log.info("%s: the truth has no image of %s.", path, some_of(further.values()))
    return further


def _add_up(probabilities: pd.DataFrame) -> bool:
    return bool(np.allclose(probabilities.dropna().sum(axis=1), 1, atol=_SUM_TOLERANCE))


def _by_image(path: Path, probabilities: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    ids = names.map(id_of)
    if (ids == "").any():
        raise UserError(f"{path}, line {ids.index[ids == ''][0]}: the image's name is missing.")
    keys = ids.map(match_key)
    distinct = ~probabilities.set_index(keys).reset_index(names=[""]).duplicated().to_numpy()
    if len(repeated := ids[distinct][keys[distinct].duplicated()].unique()):
        raise UserError(
            f"{path} has several different rows for {some_of(repeated)}. Keep one for each image."
        )
    return probabilities[distinct].set_axis(pd.Index(ids[distinct], name="image_id"))
