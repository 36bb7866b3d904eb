"""Finds the masks that each correction replaces, and the corrections that came back as they were sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from pathlib import Path

import cv2
import numpy as np

from lesion_agreement.data.cache.store import Record, Store, key_of
from lesion_agreement.data.decisions.corrections import Correction, without_mask_words
from lesion_agreement.data.decisions.lookup import KnownMask, masks_named
from lesion_agreement.data.decisions.requests import TAG, masks_tag, outline_of, requests_among
from lesion_agreement.data.decisions.verdicts import Fault, Faults, report
from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped

Masks = Sequence[KnownMask]

_MOST_TO_COMBINE = 12
_EDGE_NOISE = 0.1  # the share of an outline's pixels that saving it again, as a JPEG for example, may flip
_OUTDATED = Fault(
    "These corrections answer masks that have changed or gone since the export",
    "Restore the masks, or take these corrections out. A second round needs the corrections of the first "
    "too: 'data.corrections=[FIRST,SECOND]'.",
)
_UNCLEAR = Fault(
    "These corrections do not say which mask they replace",
    "Name each file as the mask that it replaces. Or give data.decisions, with redo for that mask or for the "
    "whole image.",
)
_TWICE = Fault(
    "These masks have two different corrections",
    "Keep one of each. Or give them as separate files or folders, the better last, and set "
    "data.conflicts=last.",
)


def find_answers(corrections: Sequence[Correction], last_settles: bool, cache_dir: Path) -> set[KnownMask]:
    """Give each mask its `correction`, round by round, since a later one may replace an earlier correction.

    Returns the masks that came back as they were.
    """
    untouched = set[KnownMask]()
    faults: Faults = defaultdict(list)
    for of_round in grouped(corrections, lambda each: each.returned.round).values():
        replaced = {}
        for each in of_round:
            tag = TAG.search(each.returned.name)
            if masks := _tagged(each, tag["masks"]) if tag else _implied(each):
                replaced[each] = masks
            else:
                names = some_of((mask.name for mask in each.image.masks), 8)
                line = f"{_described(each.mask)}: {each.image.image_id} has {names}"
                faults[_OUTDATED if tag else _UNCLEAR].append(line)
        for (each, masks), is_same in zip(replaced.items(), _untouched(replaced, cache_dir), strict=True):
            if is_same:
                untouched.update(masks)
                continue
            for mask in masks:
                other = mask.correction
                if other and other.digest == each.mask.digest:  # a later export repeats it
                    continue
                if other and (not last_settles or any(other is own.mask for own in of_round)):
                    both = f"{_described(other)} and {_described(each.mask)}"
                    faults[_TWICE].append(f"{mask.image_id} {mask.name}: {both}")
                mask.correction = each.mask
    report(faults)
    return untouched


def _tagged(each: Correction, tag: str) -> Masks:
    """The masks with this tag. Any group may have it, as the decisions may have changed since the export."""
    image = each.image
    masks = [*image.masks, *(mask for mask in image.corrections if mask is not each.mask)]
    requested = (request.masks for request in requests_among(image, masks))
    sizes = range(1, len(masks) + 1) if len(masks) <= _MOST_TO_COMBINE else [1]
    groups = chain(requested, [image.masks], *(combinations(masks, size) for size in sizes))
    return next((group for group in groups if masks_tag(group) == tag), ())


def _implied(each: Correction) -> Masks:
    """The masks that a correction without a tag replaces, by the manual's rules. None, if that is unclear."""
    image, returned = each.image, each.returned

    def latest(mask: KnownMask) -> KnownMask:
        """The mask, or its correction if that was sent back in turn."""
        return latest(mask.correction) if mask.correction and mask.correction.is_sent_back else mask

    def first_named(names: Iterable[str]) -> Masks:
        # The image's bare id says nothing, though one of its masks may have no other name.
        found = (masks_named(name, image.masks) for name in names if name not in ("", image.image_id))
        return next(([latest(masks[0])] for masks in found if len(masks) == 1), ())

    parts = () if returned.region else (*returned.folders, returned.name)
    by_file = first_named("/".join(parts[at:]) for at in range(len(parts)))
    by_content = [mask for mask in image.masks if mask.digest == each.mask.digest]
    present = list(dict.fromkeys(map(latest, image.masks)))
    requested = [request.masks for request in requests_among(image, present)]
    waiting = [group for group in requested if not group[0].correction] or requested
    only_redo = waiting[0] if len(waiting) == 1 else ()
    words = returned.name.removeprefix(image.image_id), *reversed(returned.folders)
    by_annotator = first_named([returned.annotator, *map(without_mask_words, words)])
    only_mask = present if len(present) == 1 else ()
    return by_file or by_content or only_redo or by_annotator or only_mask


def _untouched(replaced: dict[Correction, Masks], cache_dir: Path) -> list[bool]:
    """For each correction, whether it differs from what was sent only in a few pixels along the edge."""
    pairs = [([each.mask], masks) for each, masks in replaced.items()]
    contents = ([(mask.digest, mask.source.image) for mask in (*new, *old)] for new, old in pairs)
    keys = [key_of(*own, _EDGE_NOISE) for own in contents]

    def compare(at: int) -> Record:
        new, old = map(outline_of, pairs[at])
        edge = cv2.morphologyEx(old.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
        differing = new ^ old
        return Record((not (differing & ~edge).any() and differing.sum() <= _EDGE_NOISE * edge.sum() / 2,))

    store = Store(cache_dir, "untouched", (("same", "?"),))
    return store.fetch(keys, compare, "Comparing corrections").facts["same"].tolist() if keys else []


def _described(mask: KnownMask) -> str:
    return mask.path + (f" ({mask.annotator})" if mask.annotator else "")
