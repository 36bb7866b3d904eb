"""From the rows of all reviewers to one decision for each mask."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask, Lookup, masks_named
from lesion_agreement.data.decisions.table import Decision
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped

log = logging.getLogger(__name__)

Verdicts = dict[KnownMask, Decision]
_SHOWN = 20
_STOPS = {
    "unknown": (
        "These decisions name nothing in the data",
        "Correct or delete these rows. A mask goes by its file's name or path, or by its annotator.",
    ),
    "changed": (
        "These masks have changed or gone since they were decided on",
        "Review them again and add that file, or delete these rows if the masks are mended. To apply a row "
        "anyway, empty its mask_digest. A review of corrected masks needs their data.corrections.",
    ),
    "conflict": (
        "These decisions conflict",
        "Make the rows agree. Or settle them in one file, give it last, and set data.conflicts=last.",
    ),
}
_WARNINGS = {
    "absent": "Passing over the decisions on images that are not in the data",
    "kept": "These masks have changed since they were kept, and stay",
}


@dataclass
class _Findings:
    """What is wrong, by a key of `_STOPS` or `_WARNINGS`, so that one message names it all."""

    lines: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, kind: str, decision: Decision, detail: str = "") -> None:
        subject = " ".join(filter(None, (decision.image_id, decision.mask)))
        self.lines[kind].append(f"{decision.place}: {decision.decision} {subject}{detail}")

    def report(self) -> None:
        stop_for((what, self.lines[kind], way_out) for kind, (what, way_out) in _STOPS.items())
        for kind, what in _WARNINGS.items():
            if lines := self.lines[kind]:
                log.warning("%s (%d): %s.", what, len(lines), some_of(lines, 3, "; "))


def stop_for(faults: Iterable[tuple[str, Sequence[str], str]]) -> None:
    """Each is what is wrong, a line for each case, and the way out."""
    messages = [
        "\n  ".join([f"{what} ({len(lines)}):", some_of(lines, _SHOWN, "\n  ")]) + f"\n{way_out}"
        for what, lines, way_out in faults
        if lines
    ]
    if messages:
        raise UserError("\n".join(messages))


def find_verdicts(decisions: Sequence[Decision], lookup: Lookup, last: Path | None) -> Verdicts:
    """The file `last` decides those conflicts on which it has a row."""
    findings, by_image = _Findings(), defaultdict(list)
    present = {mask.digest for image in lookup.images for mask in image.masks if mask.area}
    for decision in decisions:
        digests = set(decision.mask_digest.split())
        if images := lookup.named(decision.image_id):
            own = (image for image in images if digests & {mask.digest for mask in image.masks})
            by_image[next(own, images[0])].append(decision)
        elif digests and not digests & present:  # the page makes no typing errors, so the data is a subset
            findings.add("absent", decision)
        else:
            findings.add("unknown", decision, " (no such image)")
    if decisions and not by_image and not findings.lines["unknown"]:
        raise UserError(
            f"{decisions[0].path} is about other data: none of its images, such as {decisions[0].image_id}, "
            "is here. Give the data.root that was reviewed."
        )
    verdicts: Verdicts = {}
    for image, rows in by_image.items():
        if image.masks:  # else a filter left it out
            verdicts |= _of_image(image, rows, last, findings)
    findings.report()
    return verdicts


def _of_image(
    image: KnownImage, rows: Sequence[Decision], last: Path | None, findings: _Findings
) -> Verdicts:
    found = {row: _subjects(row, image, findings) for row in rows}
    reviewed = {mask for row, (masks, _) in found.items() if row.mask_digest for mask in masks}
    votes = defaultdict(list)
    for row, (masks, changed) in found.items():
        if not reviewed.issuperset(changed):
            findings.add("kept" if row.decision == "keep" else "changed", row)
        for mask in masks:
            votes[mask].append(row)

    verdicts, conflicts = {}, {}
    for mask, own in votes.items():
        standing = list(_standing(own))
        standing = [row for row in standing if row.path == last] or standing
        if len({row.decision for row in standing}) > 1:
            conflicts[tuple(standing)] = mask.name if any(row.mask for row in standing) else "as a whole"
        verdicts[mask] = min(standing, key=lambda row: bool(row.mask))
    for standing_rows, name in conflicts.items():
        sides = "; ".join(f"{row.decision} in {row.place}" for row in standing_rows)
        findings.lines["conflict"].append(f"{image.image_id} {name}: {sides}")

    for row in verdicts.values():
        shown, changed = found[row]
        if _drops_the_image(row) and not changed:  # also the masks that the reviewer was not shown
            return verdicts | {mask: row for mask in (*image.masks, *image.corrections) if mask not in shown}
    return verdicts


def _subjects(
    row: Decision, image: KnownImage, findings: _Findings
) -> tuple[list[KnownMask], list[KnownMask]]:
    """The masks that a row decides on, and those that it may have meant before they changed."""
    digests = set(row.mask_digest.split())
    same = [mask for mask in image.masks if mask.digest in digests]
    digests -= {mask.digest for mask in same}
    same += [mask for mask in image.corrections if mask.digest in digests]
    is_missing = bool(digests - {mask.digest for mask in same})
    if not row.mask:
        unseen = [mask for mask in image.masks if mask not in same]
        return (same, unseen if is_missing else []) if row.mask_digest else (image.masks, [])
    if same:  # content goes first: files may have been renamed
        return masks_named(row.mask, same) or same, []

    named = masks_named(row.mask, image.masks) or masks_named(row.mask, image.corrections)
    if not named and image.has_row(row.mask):  # its file is bad, and was skipped
        return [], []
    if row.mask_digest:  # a blind page's name, or that of a new export, leads to no mask
        return [], named or image.masks
    if len(named) == 1:
        return named, []
    names = some_of((mask.name for mask in named or image.masks), 8)
    findings.add("unknown", row, f" ({'it could be any of' if named else 'its masks are'} {names})")
    return [], []


def _standing(rows: Sequence[Decision]) -> Iterator[Decision]:
    """For one reviewer, dropping an image goes before a mask's own row, and that before the image's."""
    for own in grouped(rows, lambda row: (row.path, row.reviewer)).values():
        on_image, on_mask = [row for row in own if not row.mask], [row for row in own if row.mask]
        yield from on_image if any(map(_drops_the_image, on_image)) else on_mask or on_image


def _drops_the_image(row: Decision) -> bool:
    return not row.mask and row.decision == "drop"
