"""What `data.decisions` and `data.corrections` make of each mask, and a data set with those changes."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.answers import find_answers
from lesion_agreement.data.decisions.corrections import read_corrections
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask, Lookup, MaskKey, mask_keys
from lesion_agreement.data.decisions.requests import Request, requests_among
from lesion_agreement.data.decisions.table import FILE_NAME, Decision, read_decisions, short_path
from lesion_agreement.data.decisions.verdicts import find_verdicts
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.names import UNREVIEWED

log = logging.getLogger(__name__)

Outcome = Literal["kept", "corrected", "dropped", "waiting"]
CORRECTED = "corrected"  # follows the annotator of a mask that was replaced
_USUAL_NAMES = (FILE_NAME, "annotations.xml", "result.json", "masks")


class Change(NamedTuple):
    """What became of one mask of the data."""

    original: KnownMask
    latest: KnownMask  # the original, or the last of the corrections that followed it
    outcome: Outcome = "kept"
    decision: Decision | None = None  # the last that was made on any of them
    annotator: str = ""  # of a correction. Who drew it is unknown, so it counts towards nobody's habits.

    @property
    def is_used(self) -> bool:
        return self.outcome in ("kept", "corrected")


@dataclass(frozen=True)
class Review:
    """All that `data.decisions` and `data.corrections` say, ready to apply to any part of the data."""

    changes: dict[MaskKey, Change] = field(default_factory=dict)  # of the masks that anything speaks of
    requests: Sequence[Request] = ()  # that have no answer yet
    levels: dict[str, str] = field(default_factory=dict)  # the keys' values, as a study names them
    first_masks: Sequence[KnownMask] = ()  # of images that had none; they change nothing until they are data
    dropped: Collection[str] = ()  # the ids of the dropped images that had no mask

    def changes_in(self, dataset: Dataset) -> list[Change]:
        keys = mask_keys(dataset) if self.changes else []
        return [self.changes[key] for key in keys if key in self.changes]

    def apply(self, dataset: Dataset) -> Dataset:
        """The data set with its corrections, and without the masks that are dropped or wait for one."""
        if all(change.outcome == "kept" for change in self.changes_in(dataset)):
            return dataset
        rows: dict[object, dict] = {}  # several masks may have one correction
        for key, row in zip(mask_keys(dataset), dataset.masks.to_dict("records"), strict=True):
            if (change := self.changes.get(key)) is None or change.outcome == "kept":
                rows[len(rows)] = row
            elif change.is_used:
                own = {"image_id": row["image_id"], "annotator": change.annotator}
                rows.setdefault(change.latest, vars(change.latest) | own)
        return dataset.with_masks(list(rows.values()))

    def rows_after(self, manifest: pd.DataFrame) -> tuple[pd.DataFrame, Counter[str]]:
        """Rows of a manifest as the review leaves them, and how many of them had each outcome."""
        rows, counts = dict[object, dict](), Counter[str]()
        for at, row in enumerate(manifest.assign(has_own_frame=False).to_dict("records")):
            change = self.changes.get((row["image"], row["mask"], row["annotator"], row["region"]))
            counts[change.outcome if change else "kept"] += 1
            if not change or change.outcome == "kept":
                rows[at] = row | {"origin": change.latest.origin} if change and row["origin"] else row
            elif change.is_used:
                source = change.latest.source
                read = {"mask": source.path, "region": source.region, "frame": source.frame, "parts": ()}
                own = {"annotator": change.annotator, "tool": "", "skill": "", "origin": change.latest.origin}
                where = {"root": str(Path(source.path).parent), "has_own_frame": not source.stated_frame}
                rows.setdefault(change.latest, row | read | own | where)
        return pd.DataFrame(list(rows.values())), counts

    def summary(self, *datasets: Dataset) -> str:
        """Such as `3 corrected, 2 dropped`. Empty if nothing changes."""
        counts = Counter[str](change.outcome for dataset in datasets for change in self.changes_in(dataset))
        words = {"corrected": "corrected", "dropped": "dropped", "waiting": "left out until redrawn"}
        return ", ".join(f"{counts[outcome]:,} {word}" for outcome, word in words.items() if counts[outcome])


def read_review(settings: DataSettings, datasets: Sequence[Dataset]) -> Review:
    """Read both keys for all of a command's data sets, which come unfiltered and the main one first."""
    if datasets[0].need not in ("masks", "maps"):
        raise UserError(
            "data.decisions and data.corrections are about lesion masks, which this task does not read. "
            "Leave them out."
        )
    decisions, lookup, cache_dir = read_decisions(settings.decisions), Lookup(datasets), datasets[0].cache_dir
    corrections = read_corrections(settings, decisions, lookup, cache_dir)
    last_settles = settings.conflicts == "last"
    last_file = settings.decisions[-1].expanduser() if last_settles and decisions else None
    find_verdicts(decisions, lookup, last_file)
    untouched = find_answers(corrections, last_settles, cache_dir)
    changes, requests, first_masks = dict[MaskKey, Change](), [], []
    for image in lookup.images:
        changes |= (own := _changes_of(image))
        waiting = dict.fromkeys(change.latest for change in own.values() if change.outcome == "waiting")
        requests += requests_among(image, waiting)
        requests += [Request(image, (), row) for row in image.decisions if row.decision == "redo"][-1:]
        for mask in () if image.listed else image.corrections:
            if any(row in image.decisions for row in mask.rows) if mask.rows else mask.area:
                first_masks.append(mask)
    _warn_of_unused(changes.values(), untouched)
    if unused := {mask.image_id for mask in first_masks} - set(datasets[0].images["image_id"]):
        log.warning(
            "The corrections hold the first masks of %d images, which count only once they are in data.root: "
            "%s. The command export writes a data set that has them.",
            len(unused),
            some_of(sorted(unused)),
        )
    dropped = {image.image_id for image in lookup.images for row in image.decisions if row.drops_the_image}
    contents = (row[:3] + (row.outline,) * bool(row.outline) for row in decisions)
    levels = _level("decisions", settings.decisions, contents)
    levels |= _level("corrections", settings.corrections, (each.mask.short_digest for each in corrections))
    return Review(changes, requests, levels, first_masks, dropped)


def without_spare_drafts(masks: Iterable[KnownMask]) -> list[KnownMask]:
    """One that began as a draft is used only as its image's only mask, and so counts in no agreement."""
    distinct = list(dict.fromkeys(masks))
    return [mask for mask in distinct if not mask.began_as_draft] or distinct[:1]


def _changes_of(image: KnownImage) -> dict[MaskKey, Change]:
    """For those of an image's masks that anything speaks of."""
    changes = {mask: _follow(image, mask) for mask in image.masks}
    used = without_spare_drafts(each.latest for each in changes.values() if each.is_used)
    spare = [each for each in changes.values() if each.outcome == "corrected" and each.latest not in used]
    changes |= {each.original: each._replace(outcome="dropped") for each in spare}
    return {
        image.key_of(mask): each for mask, each in changes.items() if each.decision or each.latest is not mask
    }


def _follow(image: KnownImage, original: KnownMask) -> Change:
    """Follow a mask from correction to correction, until one is kept, dropped or has no further one."""
    mask, decision, is_shared = original, None, False
    passed = {original}
    while True:
        decision, choice = mask.decision or decision, mask.decision.decision if mask.decision else ""
        if choice in ("keep", "drop") or (answer := mask.correction or mask) in passed:
            break
        if mask.began_as_draft and not answer.began_as_draft:
            answer.origin = "corrected_draft"
        passed.add(mask := answer)
        is_shared |= sum(each.correction is mask for each in (*image.masks, *image.corrections)) > 1
    if choice == "keep" and mask.origin == UNREVIEWED:
        mask.origin = "accepted_draft"
    gone: dict[str, Outcome] = {"drop": "dropped", "redo": "waiting"}
    outcome = gone.get(choice, "kept" if mask is original else "corrected")
    annotator = original.annotator and (CORRECTED if is_shared else f"{original.annotator} {CORRECTED}")
    return Change(original, mask, outcome, decision, annotator)


def _warn_of_unused(changes: Collection[Change], untouched: set[KnownMask]) -> None:
    same = [each for each in changes if each.outcome == "waiting" and each.latest in untouched]
    used = {None, *(each.latest for each in changes)}
    overruled = [each for each in changes if each.latest.correction not in used]
    for found, message in (
        (same, "came back unchanged, and still wait to be redrawn: %s. If they are right, decide keep."),
        (overruled, "have a correction that is not used, as the decision is keep or drop, not redo: %s."),
    ):
        if ids := list(dict.fromkeys(each.original.image_id for each in found)):
            log.warning(f"Masks of %d images {message}", len(ids), some_of(ids))


def _level(key: str, paths: Sequence[Path], contents: Iterable[object]) -> dict[str, str]:
    """What a study calls the value of `data.<key>`, with a digest that tells a file's versions apart."""
    whole = [path.expanduser().resolve() for path in paths]
    names = " + ".join(short_path(str(path)) if path.name in _USUAL_NAMES else path.name for path in whole)
    digest = key_of(sorted(map(str, contents)))[:8]
    return {f"data.{key}": names, f"data.{key}.source_digest": digest} if paths else {}
