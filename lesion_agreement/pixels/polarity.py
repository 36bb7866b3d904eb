"""Which of a mask's two classes is the lesion. One file often cannot tell, so its set is asked."""

import logging
from collections.abc import Iterator, Sequence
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
_RIMS = 0.25  # of attribute masks may surround the centre, as globules on a large lesion's rim do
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
    of_attributes: bool = False,
) -> tuple[Flags, list[str]]:
    """The masks whose own file was read the wrong way round, and a refusal for each doubt that is left.

    `masks` has the columns of Appearance, `mask` and those of `sets`. `color` is the value of `key`, and
    settles every doubt. With `one_by_one` a mask that plainly shows its lesion is believed; without it, only
    the majority of its set is.
    """
    facts = masks[list(Appearance._fields)].to_numpy(float, copy=True)
    _, skin, lesion, _ = facts.T
    paths, blank = masks["mask"].to_numpy(), np.isnan(skin) != np.isnan(lesion)
    members = list(masks.groupby(list(sets)).indices.values())
    invert, doubts = np.zeros(len(masks), bool), []
    for whole in members:
        at = whole[~blank[whole]]
        if of_attributes and (facts[at, 0] < 0).sum() < _RIMS * np.count_nonzero(facts[at, 0]):
            facts[at, 0] = facts[at, 0].clip(0)
        invert[at] = _wrong_way_round(facts[at], color, one_by_one)
        doubts += [(at[found], doubt) for found, doubt in _doubts(facts[at], invert[at], key, one_by_one)]

    # A mask of one colour is what that colour is in its set; or, if all are blank there, in the other sets.
    levels = np.where(invert[:, None], np.column_stack([lesion, skin]), np.column_stack([skin, lesion]))
    told, own, full = ~np.isnan(skin + lesion), np.fmax(skin, lesion), np.isnan(skin)
    everywhere = np.unique(levels[told], axis=0)
    for whole in members:
        known = levels[whole[told[whole]]] if told[whole].any() else everywhere
        blanks = whole[blank[whole]]
        for level in np.unique(own[blanks]):
            at, fills = blanks[own[blanks] == level], _is_lesion(level, known)
            if fills is None and color == "black":
                fills = (
                    0 <= level <= JPEG_BLACK
                    and level != 1
                    and (known[:, 1] < known[:, 0]).sum() * 2 >= len(known)
                )
            if fills is not None:
                invert[at] = full[at] != fills
            elif level not in _WHITES:
                doubt = (
                    "all of one colour, which no other mask shows as lesion or as skin. "
                    f"Set {key}=black if that means no lesion, or =white if the lesion fills the frame"
                )
                doubts.append((at[full[at]], doubt))
    refusals = [f"{some_of(paths[at])}: {doubt}." for at, doubt in doubts if len(at) and not color]
    if invert.any() and not refusals:
        logger.info("Swapping lesion and skin in %d masks: %s", invert.sum(), some_of(paths[invert], 3))
    return invert, refusals


def _wrong_way_round(facts: NDArray[np.float64], color: str | None, one_by_one: bool) -> Flags:
    """Of a set's masks with two classes. `facts` has a row of Appearance for each."""
    looks, skin, lesion, palette = facts.T
    darker = lesion < skin
    of_lighter = np.where(darker, -looks, looks)
    follows_set = (looks == 0) | (not one_by_one)
    if color == "black":
        set_is_black = of_lighter.sum() <= 0 or not one_by_one
        return darker != np.where(follows_set, set_is_black, of_lighter < 0)
    if color == "white":
        return darker
    vote = of_lighter[palette != Palette.PLAIN].sum()
    return (palette != Palette.PLAIN) & follows_set & (vote != 0) & (darker != (vote < 0))


def _doubts(
    facts: NDArray[np.float64], invert: Flags, key: str, one_by_one: bool
) -> Iterator[tuple[Flags, str]]:
    looks, skin, lesion, palette = facts.T
    black = (looks < 0) & ~invert
    if black.sum() > (0 if one_by_one else np.count_nonzero(looks) / 2):
        yield (
            black,
            (
                f"{black.sum()} of {len(facts)} masks look inverted, with a black lesion on white. "
                f"Set {key}=black if that is so, or =white if it is not"
            ),
        )
    if not np.where(lesion < skin, -looks, looks)[palette != Palette.PLAIN].sum():
        yield (
            palette == Palette.IN_DOUBT,
            (
                "the palette starts with its lighter colour, and the one patch at the edge may be lesion or "
                f"skin. Set {key}=white if the lesion is the lighter colour, else =black"
            ),
        )
    low, high = np.minimum(skin, lesion), np.maximum(skin, lesion)
    yield (
        np.isin(low, high) & (low > 0),
        (
            "the darker value is the lighter one of other masks, so there may be several classes. Save the "
            f"lesion alone, or set {key}=white if it is the lighter value in every file"
        ),
    )


def _is_lesion(level: float, known: NDArray[np.float64]) -> bool | None:
    """What a level is in masks whose levels of skin and lesion are `known`. If it is both, it is skin."""
    margin = _SAME_LEVEL * np.abs(known[:, :1] - known[:, 1:]) * (level > 1)
    as_skin, as_lesion = (near.any() for near in (np.abs(known - level) <= margin).T)
    return not as_skin if as_skin or as_lesion else None
