"""Which of a mask's two classes is the lesion. One file often cannot tell, so its set is asked."""

import logging
from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask

logger = logging.getLogger(__name__)

JPEG_BLACK = 8  # coarse quantisation lifts black up to here
_WHITES = 1, 255, 65535
_RIMS = 0.25  # of attribute masks may surround the centre, as globules on a large lesion's rim do
_SAME_LEVEL = 0.04  # of the contrast: how far compression moves a level

# The doubts, into which the name of the key goes.
_LOOK_INVERTED = (
    "masks look inverted, with a black lesion on white. Set {0}=black if that is so, or =white if it is not"
)
_UNKNOWN_COLOR = (
    "all of one colour, which no other mask shows as lesion or as skin. "
    "Set {0}=black if that means no lesion, or =white if the lesion fills the frame"
)


class Appearance(NamedTuple):
    """How a mask looks in its own file. A level is a grey value as shown, or NaN if the class is absent."""

    look: int = 0
    skin_level: float = nan
    lesion_level: float = nan


APPEARANCE_FACTS = tuple(zip(Appearance._fields, ("i1", "<f8", "<f8"), strict=True))


def look(mask: Mask) -> int:
    """1 for a lesion within skin, -1 for the reverse, and 0 for masks that do not tell, such as full ones."""
    rows, columns = (slice(side // 4, side - side // 4) for side in mask.shape)
    parts = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]), mask[rows, columns]
    border, center = (np.count_nonzero(part) / part.size for part in parts)
    return int(center > border < 0.5) - int(center < border > 0.5)


def masks_to_invert(
    masks: pd.DataFrame,
    color: str | None,
    key: str = "data.lesion_color",
    sets: Sequence[str] = ("root", "annotator", "split"),
    one_by_one: bool = True,
    of_attributes: bool = False,
) -> tuple[NDArray[np.bool_], list[str]]:
    """The masks whose own file was read the wrong way round, and a refusal for each doubt that is left.

    `masks` has the columns of Appearance, `mask` and those of `sets`. `color` is the value of `key`, and
    settles every doubt. With `one_by_one` a mask that plainly shows its lesion is believed; without it, only
    the majority of its set is.
    """
    looks, skin, lesion = masks[list(Appearance._fields)].to_numpy(float, copy=True).T
    is_blank = np.isnan(skin) != np.isnan(lesion)
    members = list(masks.groupby(list(sets)).indices.values())
    invert, doubts = np.zeros(len(masks), bool), []
    for rows in members:
        at = rows[~is_blank[rows]]
        if of_attributes and (looks[at] < 0).sum() < _RIMS * np.count_nonzero(looks[at]):
            looks[at] = looks[at].clip(0)
        black, set_is_black = looks[at] < 0, looks[at].sum() <= 0
        if color == "black":
            invert[at] = np.where(looks[at] == 0, set_is_black, black) if one_by_one else True
        elif black.any() and (one_by_one or looks[at].sum() < 0):
            doubts.append((at[black], f"{black.sum()} of {len(at)} {_LOOK_INVERTED}"))

    # A mask of one colour is what that colour is in its set; or, if all are blank there, in the other sets.
    levels = np.where(invert[:, None], np.column_stack([lesion, skin]), np.column_stack([skin, lesion]))
    has_both, own_level, is_full = ~np.isnan(skin + lesion), np.fmax(skin, lesion), np.isnan(skin)
    in_all_sets = np.unique(levels[has_both], axis=0)
    for rows in members:
        known = levels[rows[has_both[rows]]] if has_both[rows].any() else in_all_sets
        blanks = rows[is_blank[rows]]
        for level in np.unique(own_level[blanks]):
            at, fills = blanks[own_level[blanks] == level], _is_lesion(level, known, color)
            if fills is not None:
                invert[at] = is_full[at] != fills
            elif level not in _WHITES:
                doubts.append((at[is_full[at]], _UNKNOWN_COLOR))

    paths = masks["mask"].to_numpy()
    refusals = [
        f"{some_of(paths[at])}: {doubt.format(key)}." for at, doubt in doubts if len(at) and not color
    ]
    if invert.any() and not refusals:
        logger.info("Swapping lesion and skin in %d masks: %s", invert.sum(), some_of(paths[invert], 3))
    return invert, refusals


def _is_lesion(level: float, known: NDArray[np.float64], color: str | None) -> bool | None:
    """What a level is in masks whose levels of skin and lesion are `known`. If it is both, it is skin."""
    margin = _SAME_LEVEL * np.abs(known[:, :1] - known[:, 1:]) * (level > 1)
    as_skin, as_lesion = map(np.any, (np.abs(known - level) <= margin).T)
    if as_skin or as_lesion:
        return not as_skin
    is_black = 0 <= level <= JPEG_BLACK and level != 1
    lesions_are_darker = 2 * (known[:, 1] < known[:, 0]).sum() >= len(known)
    return bool(is_black and lesions_are_darker) if color == "black" else None
