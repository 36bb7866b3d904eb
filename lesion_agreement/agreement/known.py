"""How well an image's annotators agree: from its masks, or from a table where we lack them."""

import logging
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.agreement import pair_measures
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.lookup import Lookup
from lesion_agreement.data.splits.selection import Measure, Selection, listed_in
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.names import NAME_COLUMNS
from lesion_agreement.io.tables import numbers_in, read_table

log = logging.getLogger(__name__)

_UNKNOWN = ("", "na", "n/a", "nan", "#n/a", "-")
_RANGES = {"kappa": (-1, 1), "dice": (0, 1)}


@lru_cache(maxsize=8)  # every job of a sweep asks, for each fold
def rated_images(dataset: Dataset, selection: Selection) -> pd.DataFrame:
    """A row per image with what `selection` goes by: `image_id`, the column `selection.by`, and `size`."""
    values = known_agreement(dataset, selection.by, selection.agreement)
    if selection.among:  # the lists decide, and need no value
        values = values.fillna(0).where(values.index.isin(listed_in(selection.among)))
    return dataset.images[["image_id"]].assign(
        **{selection.by: values.to_numpy()}, size=lesion_sizes(dataset)
    )


def kept_by(dataset: Dataset, selection: Selection) -> NDArray[np.bool_]:
    return selection.best(rated_images(dataset, selection))


def lesion_sizes(dataset: Dataset) -> NDArray[np.float64]:
    """Each lesion's share of its frame, by the annotators who saw one."""
    areas = dataset.masks["area"].where(dataset.masks["area"] > 0).astype(float)
    means = areas.groupby(dataset.masks["image_id"]).mean()
    return means.reindex(dataset.images["image_id"]).fillna(0).to_numpy()


def known_agreement(dataset: Dataset, measure: Measure, table: Path | None = None) -> pd.Series:
    """Each image's mean over its pairs of masks by id, or NaN. The table goes first: it may rest on more."""
    known = pd.Series(np.nan, dataset.images["image_id"])
    if measure == "kappa":
        known[:] = dataset.kappas("none")
    elif (dataset.images["n_masks"] > 1).any():
        known.update(pair_measures(dataset).groupby("image_id")[measure].mean())
    if table:
        known.update(_read(table.expanduser(), measure, dataset))
    return known


def _read(path: Path, measure: Measure, dataset: Dataset) -> dict[str, float]:
    spellings = measure, f"mean_{measure}"
    low, high = _RANGES.get(measure, (0, np.inf))
    table = read_table(path, (*NAME_COLUMNS, *spellings))
    names, scores = ([name for name in each if name in table.columns] for each in (NAME_COLUMNS, spellings))
    if not names or len(scores) != 1:
        raise UserError(
            f"{path} needs the column image_id, and one of {' and '.join(spellings)}: the mean over the "
            f"image's pairs of masks. It has {some_of(table.columns, 12)}."
        )
    lookup, found, cells = Lookup([dataset]), dict[str, float](), table[scores[0]]
    values = numbers_in(cells.str.rstrip("% ")) / np.where(cells.str.endswith("%"), 100, 1)
    for line, name in table[names[0]][~cells.str.casefold().isin(_UNKNOWN)].items():
        for image in lookup.named(name)[:1]:  # a row of totals names none
            value = found.setdefault(image.image_id, values[line])
            if value != values[line] or not low <= value <= high:
                raise UserError(
                    f"{path}, line {line}: {scores[0]} is {cells[line]!r}. Give each image one number from "
                    f"{low} to {high}, the mean over its pairs of masks."
                )
    if not found:
        raise UserError(
            f"{path} gives a {measure} for no image of {dataset.name}, whose ids are such as "
            f"{dataset.images['image_id'].iloc[0]}."
        )
    log.info("%s rates %d images in use, in %d rows.", path.name, len(found), len(table))
    return found
