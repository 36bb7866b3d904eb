"""Turns the rows of all reviewers into one decision for each mask."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.data.decisions.lookup import (
    IMAGE_CODE,
    KnownImage,
    KnownMask,
    Lookup,
    is_name_of,
    masks_named,
)
from lesion_agreement.data.decisions.table import Decision, latest
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped

log = logging.getLogger(__name__)


class Fault(NamedTuple):
    what: str
    way_out: str = ""  # a fault without one is only a warning


class MisfitError(UserError):
    """`to_correct` has the files with rows that name nothing in the data."""

    def __init__(self, message: str, to_correct: Iterable[Path] = ()) -> None:
        super().__init__(message)
        self.to_correct = set(to_correct)


Faults = dict[Fault, list[str]]  # with a line for each case

_UNKNOWN = Fault(
    "These decisions name nothing in the data",
    "Give the data.root that was reviewed, or correct or delete these rows. A mask goes by its file's name "
    "or path, or by its annotator.",
)
_CHANGED = Fault(
    "These masks have changed or gone since they were decided on",
    "Review them again and add that file, or delete these rows if the masks are mended. To apply a row "
    "anyway, empty its mask_digest. A review of corrected masks needs their data.corrections.",
)
_CONFLICT = Fault(
    "These decisions conflict",
    "Load the files into review.html, settle the conflicts there, and add the file that it saves. Or decide "
    "those masks in one more file, give it last, and set data.conflicts=last.",
)
_ABSENT = Fault("Passing over the decisions on images that are not in the data")
_KEPT = Fault("These masks have changed since they were kept, and stay")


def find_verdicts(decisions: Sequence[Decision], lookup: Lookup, last: Path | None) -> None:
    """Give each mask the row that decides on it. The file `last` settles the conflicts that it speaks of."""
    faults: Faults = defaultdict(list)
    by_image = grouped(decisions, lookup.decided_in)
    present = {mask.short_digest for image in lookup.images for mask in image.masks if mask.area}
    for row in by_image.pop(None, []):
        is_from_a_page = row.digests or IMAGE_CODE.fullmatch(row.image_id)  # and so has no typing error
        is_of_another_part = is_from_a_page and by_image and not row.digests & present
        faults[_ABSENT if is_of_another_part else _UNKNOWN].append(f"{_line(row)} (no such image)")
    for image, rows in by_image.items():
        assert image
        if image.masks:  # a first mask replaces none, also once its image has some
            rows = [row for row in rows if row.mask or row.digests or not row.outline]
            for mask, row in _verdicts_on(image, rows, last, faults).items():
                mask.decision = row
                mask.correction = next((drawn for drawn in image.corrections if row in drawn.rows), None)
        elif not image.listed:
            image.decisions = _standing(rows, image, None, last, faults)
    report(faults)


def _verdicts_on(
    image: KnownImage, rows: Sequence[Decision], last: Path | None, faults: Faults
) -> dict[KnownMask, Decision]:
    subjects = {row: _subjects(row, image, faults) for row in rows}
    seen_as_now = {mask for row, (masks, _) in subjects.items() if row.digests for mask in masks}
    votes = defaultdict(list)
    for row, (masks, changed) in subjects.items():
        if not seen_as_now.issuperset(changed):
            faults[_KEPT if row.decision == "keep" else _CHANGED].append(_line(row, image))
        for mask in masks:
            votes[mask].append(row)

    verdicts = {mask: _standing(cast, image, mask, last, faults)[0] for mask, cast in votes.items()}
    for row in verdicts.values():
        shown, changed = subjects[row]
        if row.drops_the_image and not changed:  # that includes the masks that a filter hid from the reviewer
            return verdicts | {mask: row for mask in (*image.masks, *image.corrections) if mask not in shown}
    return verdicts


def _subjects(row: Decision, image: KnownImage, faults: Faults) -> tuple[list[KnownMask], list[KnownMask]]:
    """The masks that a row decides on, and those that it may have meant before they changed."""
    unchanged = [mask for mask in image.masks if mask.short_digest in row.digests]
    lacking = row.digests - {mask.short_digest for mask in unchanged}
    unchanged += [mask for mask in image.corrections if mask.short_digest in lacking]
    lacking -= {mask.short_digest for mask in unchanged}
    if not row.mask:
        changed = [mask for mask in image.masks if mask not in unchanged] if lacking else []
        return unchanged if row.digests else image.masks, changed
    if unchanged:  # the content counts before the name, as files may have been renamed
        return masks_named(row.mask, unchanged) or unchanged, []

    named = masks_named(row.mask, image.masks) or masks_named(row.mask, image.corrections)
    if not named and any(is_name_of(row.mask, *each) for each in image.listed):  # a bad file that was skipped
        return [], []
    if row.digests:  # a mask's code changes with its content, and then names no mask
        return [], named or image.masks
    if len(named) == 1:
        return named, []
    names = some_of((mask.name for mask in named or image.masks), 8)
    hint = f"it could be any of {names}" if named else f"its masks are {names}"
    faults[_UNKNOWN].append(f"{_line(row, image)} ({hint})")
    return [], []


def _standing(
    rows: list[Decision], image: KnownImage, mask: KnownMask | None, last: Path | None, faults: Faults
) -> list[Decision]:
    """The rows that count on a mask, or on an image that has none. `decisions.js` has the same rules."""

    def conflict(among: list[Decision]) -> bool:
        if mask is None:  # it may get a first mask from everybody
            return {"drop", "draw"} <= {row.decision for row in among}
        return len({(row.decision, row.outline) for row in among}) > 1

    if conflict(rows):
        rows = [row for row in rows if row.path == last] or rows
    rows = list(_counting(rows))
    overruled = {stamp for row in rows for stamp in row.overrules.split()}
    rows = [row for row in rows if row.stamp not in overruled] or rows
    if any(row.outline for row in rows):  # a drawing answers a redo
        rows = [row for row in rows if row.decision != "redo"]
    if conflict(rows):
        subject = mask.name if mask and any(row.mask for row in rows) else "as a whole"
        sides = "; ".join(f"{row.decision} in {row.place}" for row in rows)
        if (line := f"{image.image_id} {subject}: {sides}") not in faults[_CONFLICT]:
            faults[_CONFLICT].append(line)
    return sorted(rows, key=lambda row: bool(row.mask))


def _counting(rows: Sequence[Decision]) -> Iterator[Decision]:
    """Of each reviewer's rows on a mask: a drop of its image, else the mask's own row, else the image's."""
    for own in grouped(rows, lambda row: row.reviewer or row.path).values():
        on_image, on_mask = (
            latest([row for row in own if bool(row.mask) == named]) for named in (False, True)
        )
        yield from on_image if any(row.drops_the_image for row in on_image) else on_mask or on_image


def _line(row: Decision, image: KnownImage | None = None) -> str:
    """The row for a message, with the real name of an image that it calls otherwise."""
    real_name = f"({image.image_id})" if image and image.image_id != row.image_id else ""
    return " ".join(filter(None, (f"{row.place}:", row.decision, row.image_id, real_name, row.mask)))


def report(faults: Faults) -> None:
    """Warn of the faults that need no way out, and stop with all the others at once."""
    stops = []
    for (what, way_out), lines in faults.items():
        if way_out:
            stops += [f"{what} ({len(lines)}):", "  " + some_of(lines, 20, "\n  "), way_out]
        else:
            log.warning("%s (%d): %s.", what, len(lines), some_of(lines, 3, "; "))
    if stops:
        files = (Path(line.partition(", line ")[0]) for line in faults.get(_UNKNOWN, ()))
        raise MisfitError("\n".join(stops), files)
