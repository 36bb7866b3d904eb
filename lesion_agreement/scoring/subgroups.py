"""The subgroups of a test set: by lesion size, by contrast, or by a column of its metadata."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.data.dataset import has_few_values
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import bare_name, numbers_in

SIZE, CONTRAST, UNKNOWN = "size", "contrast", "unknown"
_THIRDS = {SIZE: ("small", "medium", "large"), CONTRAST: ("low", "medium", "high")}
_FEW_NUMBERS = 6  # so many are grades or types, and each is a level


def metadata_levels(metadata: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """The columns that can form subgroups, as levels. Names, dates and free text cannot, and are left out.

    Both arguments go by image id. Numbers are cut into thirds, so no single one is kept.
    """
    levels, cases = {}, groups.where(groups != "", groups.index)
    for name, cells in metadata.items():
        numbers = numbers_in(cells)
        if numbers.nunique() > _FEW_NUMBERS and numbers.count() > 0.9 * (cells != "").sum():
            low, high = (f"{cut:.4g}" for cut in numbers.quantile([1 / 3, 2 / 3], "lower"))
            names = f"up to {low}", f"over {low} to {high}", f"over {high}"
            levels[name] = _cut(numbers, [float(low), float(high)], names)
        elif has_few_values(cells, cases):
            levels[name] = cells.groupby(cells.str.casefold()).transform("first").replace("", UNKNOWN)
    return pd.DataFrame(levels, metadata.index).drop(columns=list(_THIRDS), errors="ignore")


def subgroup_columns(by: Sequence[str], known: Iterable[str], way_out: str = "") -> list[str]:
    """Find each of `by` among the `known` columns. The lesion's size comes first, wherever it is known."""
    names = {bare_name(name): name for name in known}
    if absent := [name for name in by if bare_name(name) not in names]:
        choices = some_of(names.values(), 30) or "nothing"
        raise UserError(
            f"by={absent[0]} forms no subgroups here. Choose from: {choices}. A column of metadata needs "
            f"numbers, or a few values that repeat among patients.{way_out}"
        )
    return list(dict.fromkeys(names[name] for name in map(bare_name, [SIZE, *by]) if name in names))


def subgroups(known: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.Index]]:
    """Yield each subgroup's description and image ids. A column has levels, or else sizes or contrasts."""
    for by, cells in known.items():
        if by in _THIRDS:
            numbers = pd.to_numeric(cells, errors="coerce")
            levels = _cut(numbers, numbers.quantile([1 / 3, 2 / 3]).tolist(), _THIRDS[by])
            order = list(_THIRDS[by])
        else:
            numbers, levels = pd.Series(np.nan, known.index), cells.fillna(UNKNOWN)
            order = sorted(set(levels) - {UNKNOWN}, key=lambda level: (not level.startswith("up to"), level))
        for level, own in numbers.groupby(pd.Categorical(levels, [*order, UNKNOWN]), observed=True):
            about = {"by": by, "level": level, "n_images": len(own), "from": own.min(), "to": own.max()}
            yield about, own.index


def range_text(rows: pd.DataFrame) -> pd.Series:
    """Write each subgroup's range of size or contrast, from the columns `by`, `from` and `to`."""
    rows = rows.dropna(subset="from")
    styles = rows["by"].map({SIZE: "{:.1%} to {:.1%} of the frame", CONTRAST: "{:.1f} to {:.1f} in CIELAB"})
    return pd.Series(map(str.format, styles, rows["from"], rows["to"]), rows.index, str)


def _cut(numbers: pd.Series, cuts: list[float], names: Sequence[str]) -> pd.Series:
    levels = np.take(names, np.searchsorted(cuts, numbers))
    return pd.Series(levels, numbers.index).where(numbers.notna(), UNKNOWN)
