"""How well an image's annotators agree: from its masks, or from a table where we lack them."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.agreement.mask_measures import pair_measures
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.discovery.tables.columns import NAME_COLUMNS
from lesion_agreement.data.review.lookup import Lookup
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import read_rows

log = logging.getLogger(__name__)

_DICE = ("dice", "mean_dice")
_UNKNOWN = ("", "na", "n/a", "nan", "#n/a", "-")


def known_dice(dataset: Dataset, table: Path | None = None) -> pd.Series:
    """Each image's mean pairwise Dice by id, or NaN. The table goes first: it may rest on more masks."""
    known = pd.Series(np.nan, dataset.images["image_id"])
    if (dataset.images["n_masks"] > 1).any():
        pairs = pair_measures(dataset)
        known.update(pairs["dice"].groupby(dataset.masks["image_id"].to_numpy()[pairs["a"]]).mean())
    if table:
        known.update(_read(table.expanduser(), dataset))
    return known


def _read(path: Path, dataset: Dataset) -> dict[str, float]:
    table = read_rows(path, (*NAME_COLUMNS, *_DICE))
    names, scores = ([name for name in each if name in table.columns] for each in (NAME_COLUMNS, _DICE))
    if not names or len(scores) != 1:
        raise UserError(
            f"{path} needs the column image_id, and one of {' and '.join(_DICE)}: the mean Dice between the "
            f"image's masks. It has {some_of(table.columns, 12)}."
        )
    lookup, found, foreign = Lookup([dataset]), dict[str, float](), 0
    for line, row in table.rows.items():
        if (cell := row[scores[0]]).casefold() in _UNKNOWN:
            continue
        dice = pd.to_numeric(cell.removesuffix("%").replace(",", "."), errors="coerce")
        if not 0 <= (dice := dice / (100 if cell.endswith("%") else 1)) <= 1:
            raise UserError(f"{path}, line {line}: {scores[0]} is {cell!r}. Give a number from 0 to 1.")
        images = lookup.named(unescape_cell(row["image_id" if "image_id" in names else names[0]]))
        foreign += not images
        if images and found.setdefault(images[0].image_id, dice) != dice:
            raise UserError(
                f"{path}, line {line}: a second value for {images[0].image_id}. Give each image one row, "
                "with the mean over its pairs of masks."
            )
    if not found:
        raise UserError(
            f"{path} gives a Dice for no image of {dataset.name}, whose ids are such as "
            f"{dataset.images['image_id'].iloc[0]}."
        )
    log.info("%s gives the Dice of %d images, and of %d that the data lacks.", path.name, len(found), foreign)
    return found
