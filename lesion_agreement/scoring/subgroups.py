"""The subgroups of a test set: by lesion size, by contrast, or by a column of its metadata."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lesion_agreement.data.dataset import has_few_values
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import bare_name, numbers_in

SIZE, CONTRAST, UNKNOWN = "size", "contrast", "unknown"
_THIRDS = {SIZE: ("small", "medium", "large"), CONTRAST: ("low", "medium", "high")}
_FEW_NUMBERS = 6  # so many are grades or types, and each is a level


def mean_size(counts: pd.DataFrame, within: Sequence[str] = ()) -> pd.Series:
    """Return each lesion's share of the frame by image id, as the mean of the annotators who saw one."""
    shares = (lesion := counts["tp"] + counts["fn"]) / (lesion + counts["fp"] + counts["tn"])
    keys = [counts[key] for key in (*within, "image_id")]
    return shares.where(shares > 0).groupby(keys, sort=False).mean().fillna(0)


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


def subgroup_levels(by: Sequence[str], known: pd.DataFrame, way_out: str = "") -> pd.DataFrame:
    """Each image's level, in order, under each of `by`. `known` has those levels, or size and contrast."""
    names = {bare_name(name): name for name in known}
    if absent := [name for name in by if bare_name(name) not in names]:
        choices = some_of(names.values(), 30) or "nothing"
        raise UserError(
            f"by={absent[0]} forms no subgroups here. Choose from: {choices}. A column of metadata needs "
            f"numbers, or a few values that repeat among patients.{way_out}"
        )
    levels = {}
    for name in dict.fromkeys(names[bare_name(name)] for name in by):
        if name in _THIRDS:
            numbers = pd.to_numeric(known[name], errors="coerce")
            own = _cut(numbers, numbers.quantile([1 / 3, 2 / 3]).tolist(), order := _THIRDS[name])
        else:
            own = known[name].fillna(UNKNOWN)
            order = tuple(
                sorted(set(own) - {UNKNOWN}, key=lambda level: (not level.startswith("up to"), level))
            )
        levels[name] = pd.Categorical(own, [*order, UNKNOWN])
    return pd.DataFrame(levels, known.index)


def ends(by: str, known: pd.DataFrame) -> dict[str, float]:
    """The least and greatest size or contrast among these images."""
    numbers = pd.to_numeric(known[by], errors="coerce") if by in _THIRDS else pd.Series([np.nan])
    return {"from": numbers.min(), "to": numbers.max()}


def range_text(rows: pd.DataFrame) -> pd.Series:
    """Write each subgroup's range of size or contrast, from the columns `by`, `from` and `to`."""
    rows = rows.dropna(subset="from")
    styles = rows["by"].map({SIZE: "{:.1%} to {:.1%} of the frame", CONTRAST: "{:.1f} to {:.1f} in CIELAB"})
    return pd.Series(map(str.format, styles, rows["from"], rows["to"]), rows.index, str)


def _cut(numbers: pd.Series, cuts: list[float], names: Sequence[str]) -> pd.Series:
    return pd.Series(np.take(names, np.searchsorted(cuts, numbers)), numbers.index).where(
        numbers.notna(), UNKNOWN
    )
