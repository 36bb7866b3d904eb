"""Telling masks with a white lesion from masks with a black one."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lesion_agreement.masks.conditioning import Mask

logger = logging.getLogger(__name__)

_SUSPECT_SHARE = 0.25  # one of three or four unnamed annotators is enough


def border_and_center(mask: Mask) -> tuple[float, float]:
    """The lesion's share of the frame's outermost pixels, and of its central quarter."""
    rows, columns = (slice(side // 4, side - side // 4) for side in mask.shape)
    parts = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]), mask[rows, columns]
    border, center = (np.count_nonzero(part) / part.size for part in parts)
    return float(border), float(center)


def look(border: ArrayLike, center: ArrayLike) -> NDArray[np.int_]:
    """1 for a lesion within skin, -1 for the reverse, and 0 for masks that do not tell, such as full ones."""
    outer = np.asarray(border)
    inwards, dark_border = np.sign(np.asarray(center) - outer), np.sign(0.5 - outer)
    return np.where(inwards == dark_border, inwards, 0).astype(int)


def masks_to_invert(masks: pd.DataFrame, lesion_color: str | None) -> tuple[NDArray[np.bool_], list[str]]:
    """Which masks have a black lesion, and a refusal for each set that needs the user's word.

    `masks` has the columns root, annotator, split, mask and look. `lesion_color` answers only for the
    sets in doubt, so one value serves black training masks and a white test set.
    """
    invert = np.zeros(len(masks), bool)
    refusals: list[str] = []
    if lesion_color == "white":
        return invert, refusals
    for _, members in masks.reset_index(drop=True).groupby(["root", "annotator", "split"]):
        looks = members["look"].to_numpy()
        black, white = np.count_nonzero(looks < 0), np.count_nonzero(looks > 0)
        if black < _SUSPECT_SHARE * (black + white) or not (black or lesion_color):
            continue
        first = members.iloc[int(looks.argmin())]
        name = first["root"] + "".join(
            f", {key} {first[key]}" for key in ("annotator", "split") if first[key]
        )
        if lesion_color:
            invert[members.index] = looks <= 0 if black >= white else looks < 0
            logger.info("%s: reading %d masks as black on white", name, invert[members.index].sum())
        else:
            refusals.append(
                f"{name}: {black} of {len(members)} masks look inverted, with a black lesion on white, such "
                f"as {first['mask']}. Set data.lesion_color=black if that is so, or =white if it is not."
            )
    return invert, refusals
