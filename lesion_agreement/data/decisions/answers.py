"""Which mask each correction answers, and which corrections came back as they were sent."""

from collections.abc import Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lesion_agreement.data.cache.shards import Record
from lesion_agreement.data.cache.store import Store, key_of
from lesion_agreement.data.decisions.corrections import Correction
from lesion_agreement.data.decisions.lookup import KnownMask, masks_named
from lesion_agreement.data.decisions.requests import masks_code, outline_of, requests_among
from lesion_agreement.data.decisions.verdicts import Verdicts, stop_for
from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.masks.conditioning import Mask

_MOST_TO_COMBINE = 12
_EDGE_NOISE = 0.1  # the share of an outline's pixels that saving it again, as a JPEG for example, may flip

Masks = Sequence[KnownMask]


class Answers(NamedTuple):
    redrawn: dict[KnownMask, KnownMask]  # by the mask that is answered
    untouched: set[KnownMask]  # the masks that came back as they were


def find_answers(
    corrections: Sequence[Correction], verdicts: Verdicts, last_settles: bool, cache_dir: Path
) -> Answers:
    answers = Answers({}, set())
    earlier: set[KnownMask] = set()
    unclear, twice = [], {}
    for given in grouped(corrections, lambda each: each.round).values():
        found = {each: _answered(each, verdicts, answers, earlier) for each in given}
        unclear += [each for each, masks in found.items() if not masks]
        found = {each: masks for each, masks in found.items() if masks}
        for (each, masks), same in zip(found.items(), _untouched(found, cache_dir), strict=True):
            if same:
                answers.untouched.update(masks)
                continue
            for mask in masks:
                other = answers.redrawn.get(mask)
                if other and other.digest == each.mask.digest:  # a later export repeats an earlier one
                    continue
                if other and not (last_settles and other in earlier):
                    both = " and ".join(map(_described, (other, each.mask)))
                    twice[each] = f"{each.image.image_id} {mask.name}: {both}"
                answers.redrawn[mask] = each.mask
        earlier |= {each.mask for each in given}
    _refuse(unclear, list(twice.values()))
    return answers


def _answered(each: Correction, verdicts: Verdicts, answers: Answers, earlier: set[KnownMask]) -> Masks:
    """Nothing where that is unclear."""
    image = each.image
    if each.code:
        masks = [*image.masks, *(mask for mask in image.corrections if mask is not each.mask)]
        asked = (request.masks for request in requests_among(image, masks, verdicts))
        # The decisions may have been edited since the export, or not be given.
        sizes = range(1, len(masks) + 1 if len(masks) <= _MOST_TO_COMBINE else 2)
        groups = chain(asked, [image.masks], *(combinations(masks, size) for size in sizes))
        return next((group for group in groups if masks_code(group) == each.code), ())

    def latest(mask: KnownMask) -> KnownMask:
        """A second round answers the correction that was sent back."""
        answer = answers.redrawn.get(mask)
        is_sent_back = answer in earlier and answer in verdicts and verdicts[answer].decision == "redo"
        return latest(answer) if answer and is_sent_back else mask

    present = list(dict.fromkeys(map(latest, image.masks)))
    requests = [request.masks for request in requests_among(image, present, verdicts)]
    waiting = [group for group in requests if group[0] not in answers.redrawn] or requests

    def named(names: Sequence[str]) -> Masks:
        found = (masks_named(name, image.masks) for name in names)
        return next(([latest(masks[0])] for masks in found if len(masks) == 1), ())

    def the_only(groups: Sequence[Masks]) -> Masks:
        return groups[0] if len(groups) == 1 else ()

    copied = [mask for mask in image.masks if mask.digest == each.mask.digest]
    lone = the_only([[mask] for mask in present])
    return named(each.paths) or copied or the_only(waiting) or named(each.words) or lone


def _untouched(found: dict[Correction, Masks], cache_dir: Path) -> list[bool]:
    pairs = [([each.mask], masks) for each, masks in found.items()]
    keys = [
        key_of(*((mask.reading, mask.source.image) for mask in (*new, *old)), _EDGE_NOISE)
        for new, old in pairs
    ]

    def compare(at: int) -> Record:
        return Record((is_same_outline(*map(outline_of, pairs[at])),))

    store = Store(cache_dir, "untouched", (("same", "?"),))
    return store.fetch(keys, compare, "Comparing corrections").facts["same"].tolist() if keys else []


def is_same_outline(new: Mask, old: Mask) -> bool:
    """Whether they differ at most in a few of the pixels along the edge."""
    edge = cv2.morphologyEx(old.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    differing = new ^ old
    return not (differing & ~edge).any() and bool(differing.sum() <= _EDGE_NOISE * edge.sum() / 2)


def _described(mask: KnownMask) -> str:
    return f"{mask.source.path}" + (f" ({mask.annotator})" if mask.annotator else "")


def _refuse(unclear: Sequence[Correction], twice: Sequence[str]) -> None:
    def listed(each: Correction) -> str:
        names = some_of((mask.name for mask in each.image.masks), 8)
        return f"{_described(each.mask)}: {each.image.image_id} has {names}"

    stops = (
        (
            "These corrections answer masks that have changed or gone since the export",
            [listed(each) for each in unclear if each.code],
            "Restore the masks, or take these corrections out. A second round needs the corrections of the "
            "first too: 'data.corrections=[FIRST,SECOND]'.",
        ),
        (
            "These corrections do not say which mask they replace",
            [listed(each) for each in unclear if not each.code],
            "Name each file as the mask that it replaces. Or give data.decisions, with redo for that mask "
            "or for the whole image.",
        ),
        (
            "These masks have two different corrections",
            twice,
            "Keep one of each. Or give them as separate files or folders, the better last, and set "
            "data.conflicts=last.",
        ),
    )
    stop_for(stops)
