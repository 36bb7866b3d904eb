"""Finds the masks that each correction replaces, and the corrections that came back as they were sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lesion_agreement.data.cache.store import Record, Store, key_of
from lesion_agreement.data.decisions.corrections import Correction, without_mask_words
from lesion_agreement.data.decisions.lookup import KnownMask, masks_named
from lesion_agreement.data.decisions.requests import TAG, masks_tag, outline_of, requests_among
from lesion_agreement.data.decisions.table import Decision
from lesion_agreement.data.decisions.verdicts import Fault, Faults, Verdicts, report
from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped

Masks = Sequence[KnownMask]
Drawn = dict[Decision, KnownMask]  # the mask that each row with an outline brings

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


class Answers(NamedTuple):
    redrawn: dict[KnownMask, KnownMask]  # the correction of each mask that has one
    untouched: set[KnownMask]  # the masks that came back as they were


def find_answers(
    corrections: Sequence[Correction], drawn: Drawn, verdicts: Verdicts, last_settles: bool, cache_dir: Path
) -> Answers:
    """Match the corrections round by round, since a later one may replace an earlier correction."""
    answers = Answers({mask: drawn[row] for mask, row in verdicts.items() if row in drawn}, set())
    earlier = set(drawn.values())
    faults: Faults = defaultdict(list)
    for of_round in grouped(corrections, lambda each: each.returned.round).values():
        replaced = {}
        for each in of_round:
            tag = TAG.search(each.returned.name)
            if masks := _tagged(each, tag["masks"], verdicts) if tag else _implied(each, verdicts, answers):
                replaced[each] = masks
            else:
                names = some_of((mask.name for mask in each.image.masks), 8)
                line = f"{_described(each.mask)}: {each.image.image_id} has {names}"
                faults[_OUTDATED if tag else _UNCLEAR].append(line)
        for (each, masks), is_same in zip(replaced.items(), _untouched(replaced, cache_dir), strict=True):
            if is_same:
                answers.untouched.update(masks)
                continue
            for mask in masks:
                other = answers.redrawn.setdefault(mask, each.mask)
                if other.digest == each.mask.digest:  # it is the first, or a later export repeats it
                    continue
                if not (last_settles and other in earlier):
                    both = f"{_described(other)} and {_described(each.mask)}"
                    faults[_TWICE].append(f"{each.image.image_id} {mask.name}: {both}")
                answers.redrawn[mask] = each.mask
        earlier |= {each.mask for each in of_round}
    report(faults)
    return answers


def _tagged(each: Correction, tag: str, verdicts: Verdicts) -> Masks:
    """The masks with this tag. Any group may have it, as the decisions may have changed since the export."""
    image = each.image
    masks = [*image.masks, *(mask for mask in image.corrections if mask is not each.mask)]
    requested = (request.masks for request in requests_among(image, masks, verdicts))
    sizes = range(1, len(masks) + 1) if len(masks) <= _MOST_TO_COMBINE else [1]
    groups = chain(requested, [image.masks], *(combinations(masks, size) for size in sizes))
    return next((group for group in groups if masks_tag(group) == tag), ())


def _implied(each: Correction, verdicts: Verdicts, answers: Answers) -> Masks:
    """The masks that a correction without a tag replaces, by the manual's rules. None, if that is unclear."""
    image, returned = each.image, each.returned

    def latest(mask: KnownMask) -> KnownMask:
        """The mask, or its correction if that was sent back in turn."""
        answer = answers.redrawn.get(mask)
        return latest(answer) if answer in verdicts and verdicts[answer].decision == "redo" else mask

    def first_named(names: Iterable[str]) -> Masks:
        # The image's bare id says nothing, though one of its masks may have no other name.
        found = (masks_named(name, image.masks) for name in names if name not in ("", image.image_id))
        return next(([latest(masks[0])] for masks in found if len(masks) == 1), ())

    parts = () if returned.region else (*returned.folders, returned.name)
    by_file = first_named("/".join(parts[at:]) for at in range(len(parts)))
    by_content = [mask for mask in image.masks if mask.digest == each.mask.digest]
    present = list(dict.fromkeys(map(latest, image.masks)))
    requested = [request.masks for request in requests_among(image, present, verdicts)]
    waiting = [group for group in requested if group[0] not in answers.redrawn] or requested
    only_redo = waiting[0] if len(waiting) == 1 else ()
    words = returned.name.removeprefix(image.image_id), *reversed(returned.folders)
    by_annotator = first_named([returned.annotator, *map(without_mask_words, words)])
    only_mask = present if len(present) == 1 else ()
    return by_file or by_content or only_redo or by_annotator or only_mask


def _untouched(replaced: dict[Correction, Masks], cache_dir: Path) -> list[bool]:
    """For each correction, whether it differs from what was sent only in a few pixels along the edge."""
    pairs = [([each.mask], masks) for each, masks in replaced.items()]
    keys = [
        key_of(*((mask.full_digest, mask.source.image) for mask in (*new, *old)), _EDGE_NOISE)
        for new, old in pairs
    ]

    def compare(at: int) -> Record:
        new, old = map(outline_of, pairs[at])
        edge = cv2.morphologyEx(old.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
        differing = new ^ old
        return Record((not (differing & ~edge).any() and differing.sum() <= _EDGE_NOISE * edge.sum() / 2,))

    store = Store(cache_dir, "untouched", (("same", "?"),))
    return store.fetch(keys, compare, "Comparing corrections").facts["same"].tolist() if keys else []


def _described(mask: KnownMask) -> str:
    return f"{mask.source.path}" + (f" ({mask.annotator})" if mask.annotator else "")
