"""Which of a mask's two classes is the lesion. One file often cannot tell, so its set is asked."""

import logging
from collections.abc import Sequence
from enum import IntEnum
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask

logger = logging.getLogger(__name__)

Flags = NDArray[np.bool_]

JPEG_BLACK = 8  # coarse quantisation lifts black up to here
_WHITES = 1, 255, 65535
_SAME_LEVEL = 0.04  # of the contrast: how far compression moves a level


class Palette(IntEnum):
    """A palette or look-up table that starts with its lighter colour leaves open which class is meant."""

    PLAIN = 0
    OPEN = 1
    IN_DOUBT = 2  # open, and the picture fits both readings


class Appearance(NamedTuple):
    """Of a mask as its own file is read. A level is a grey value as shown, NaN where there is none."""

    look: int = 0
    skin_level: float = nan
    lesion_level: float = nan
    palette: int = Palette.PLAIN


APPEARANCE_FACTS = tuple(zip(Appearance._fields, ("i1", "<f8", "<f8", "i1"), strict=True))


def border_and_center(mask: Mask) -> tuple[float, float]:
    """The lesion's share of the frame's outermost pixels, and of its central quarter."""
    rows, columns = (slice(side // 4, side - side // 4) for side in mask.shape)
    parts = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]), mask[rows, columns]
    border, center = (np.count_nonzero(part) / part.size for part in parts)
    return float(border), float(center)


def look(mask: Mask) -> int:
    """1 for a lesion within skin, -1 for the reverse, and 0 for masks that do not tell, such as full ones."""
    border, center = border_and_center(mask)
    return int(center > border < 0.5) - int(center < border > 0.5)


def masks_to_invert(
    masks: pd.DataFrame,
    color: str | None,
    key: str = "data.lesion_color",
    sets: Sequence[str] = ("root", "annotator", "split"),
    one_by_one: bool = True,
) -> tuple[Flags, list[str]]:
    """The masks whose own file was read the wrong way round, and a refusal for each doubt that is left.

    `masks` has the columns of Appearance, `mask` and those of `sets`. `color` is the value of `key`, and
    settles every doubt. With `one_by_one` a mask that plainly shows its lesion is believed; without it, only
    the majority of its set is.
    """
    looks, skin, lesion, palette = (masks[name].to_numpy(float) for name in Appearance._fields)
    paths, blank = masks["mask"].to_numpy(), np.isnan(skin) != np.isnan(lesion)
    darker = lesion < skin
    shown = np.where(darker, -looks, looks)  # of the lighter class
    invert, refusals = np.zeros(len(masks), bool), []
    members = list(masks.groupby(list(sets)).indices.values())

    def refuse(at: NDArray[np.intp], doubt: str) -> None:
        if len(at) and not color:
            refusals.append(f"{some_of(paths[at])}: {doubt}.")

    for whole in members:
        at = whole[~blank[whole]]
        if color == "black":
            dark = shown[at] < 0 if shown[at].sum() > 0 else shown[at] <= 0
            invert[at] = darker[at] != (dark | (not one_by_one))
        elif color == "white":
            invert[at] = darker[at]
        elif vote := shown[at][palette[at] > 0].sum():
            led = at[(palette[at] > 0) & ((looks[at] == 0) | (not one_by_one))]
            invert[led] = darker[led] != (vote < 0)
        else:
            refuse(
                at[palette[at] == Palette.IN_DOUBT],
                "the palette starts with its lighter colour, and the one patch at the edge may be lesion or "
                f"skin. Set {key}=white if the lesion is the lighter colour, else =black",
            )
        black = at[(looks[at] < 0) & ~invert[at]]
        if len(black) > (0 if one_by_one else np.count_nonzero(looks[at]) / 2):
            refuse(
                black,
                f"{len(black)} of {len(whole)} masks look inverted, with a black lesion on white. "
                f"Set {key}=black if that is so, or =white if it is not",
            )
        low, high = np.minimum(skin[at], lesion[at]), np.maximum(skin[at], lesion[at])
        refuse(
            at[np.isin(low, high) & (low > 0)],
            "the darker value is the lighter one of other masks, so there may be several classes. Save the "
            f"lesion alone, or set {key}=white if it is the lighter value in every file",
        )

    levels = np.where(invert[:, None], np.column_stack([lesion, skin]), np.column_stack([skin, lesion]))
    told = ~np.isnan(skin + lesion)
    everywhere = np.unique(levels[told], axis=0)
    for whole in members:
        blanks = whole[blank[whole]]
        known = levels[whole[told[whole]]] if told[whole].any() else everywhere
        own, full = np.fmax(skin[blanks], lesion[blanks]), np.isnan(skin[blanks])
        for level in np.unique(own):
            same, fills = own == level, _is_lesion(level, known)
            if fills is None and color == "black":
                fills = 0 <= level <= JPEG_BLACK and level != 1 and shown[whole].sum() <= 0
            if fills is not None:
                invert[blanks[same]] = full[same] != fills
            elif level not in _WHITES:
                refuse(
                    blanks[same & full],
                    "all of one colour, which no other mask shows as lesion or as skin. "
                    f"Set {key}=black if that means no lesion, or =white if the lesion fills the frame",
                )
    if invert.any() and not refusals:
        logger.info("Reading %d masks inverted: %s", invert.sum(), some_of(paths[invert], 3))
    return invert, refusals


def _is_lesion(level: float, known: NDArray[np.float64]) -> bool | None:
    """What a level is in masks whose levels of skin and lesion are `known`. If it is both, it is skin."""
    margin = _SAME_LEVEL * np.abs(known[:, :1] - known[:, 1:]) * (level > 1)
    as_skin, as_lesion = (near.any() for near in (np.abs(known - level) <= margin).T)
    return not as_skin if as_skin or as_lesion else None
