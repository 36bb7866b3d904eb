"""The images to review, worst first: the audit's worklist, or any ranked table."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lesion_agreement.agreement.worklist import worklist
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask, Lookup, known_images
from lesion_agreement.data.decisions.table import FORMAT_VERSION as DECISIONS_VERSION
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.errors import UserError, refuse_newer, some_of
from lesion_agreement.io.tables import read_table, with_numbers

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_OUR_TABLES = ("worklist.csv", "suspects.csv", "doubt.csv", "second_opinion.csv")
_OF_IMAGES = ("kappa", "dice", "doubt", "expected_dice")
_OF_MASKS = ("predicted_kappa", "model_kappa", "score")  # the image's, in a row that names no mask
_COLUMNS = ("image_id", "mask", "mask_digest", "odd_mask", "decision")
_NUMBERS = (*_OF_IMAGES, *_OF_MASKS, "format_version")

Scores = dict[str, float]


@dataclass
class Entry:
    image: KnownImage
    scores: Scores = field(default_factory=dict)
    mask_scores: dict[KnownMask, Scores] = field(default_factory=dict)
    odd_mask: str | None = None  # its name


def queue_file(path: Path) -> Path:
    """Return the table that `queue` names: itself, or the one ranking in a command's folder."""
    path = path.expanduser()
    if path.is_file():
        return path
    found = [name for name in _OUR_TABLES if (path / name).is_file()]
    if len(found) != 1:
        raise UserError(
            f"queue={path} is neither a table nor a folder with just one of {', '.join(_OUR_TABLES)}."
        )
    return path / found[0]


def worklist_queue(dataset: Dataset) -> list[Entry]:
    """The audit's worklist; then single masks, the empty and the full ones first; then images with none."""
    known, rest = known_images(dataset), dataset.images.query("n_masks < 2")
    rows = worklist(dataset, Selection()).to_dict("records") if len(rest) < len(dataset.images) else []
    others = [known[image_id] for image_id in rest["image_id"]]
    others.sort(key=lambda image: (all(0 < mask.area < 0.99 for mask in image.masks), not image.masks))
    return _entries((known[row["image_id"]], row) for row in rows) + list(map(Entry, others))


def read_queue(path: Path, dataset: Dataset) -> list[Entry]:
    """The table's images, in the order of their first rows."""
    table = with_numbers(read_table(path, (*_COLUMNS, *_NUMBERS), ["image_id"]), _NUMBERS)
    newest = DECISIONS_VERSION if "decision" in table else FORMAT_VERSION
    refuse_newer(path, table["format_version"].max(), newest)
    lookup, used = Lookup([dataset]), set(dataset.images["image_id"])
    if unknown := sorted({name or "an empty cell" for name in table["image_id"] if not lookup.named(name)}):
        raise UserError(
            f"queue={path} names {len(unknown)} images that {dataset.name} lacks: {some_of(unknown)}. Its "
            f"ids are such as {min(used)}. Give the data.root that was ranked, or remove these rows."
        )
    rows = ((lookup.named(row["image_id"])[0], row) for row in table.to_dict("records"))
    if not (entries := _entries((image, row) for image, row in rows if image.image_id in used)):
        raise UserError(f"queue={path} names no image that is in use. Check it, and the data.* keys.")
    log.info("%s names %d of the %d images in use.", path.name, len(entries), len(used))
    return entries


def _entries(rows: Iterable[tuple[KnownImage, dict]]) -> list[Entry]:
    """A row with a mask's digest, or else its name, gives its scores to that mask."""
    entries: dict[KnownImage, Entry] = {}
    lacking = []
    for image, row in rows:
        entry, wanted = entries.setdefault(image, Entry(image)), row.get("mask_digest") or row.get("mask")
        own = [mask for mask in image.masks if wanted in (mask.short_digest, mask.name)]
        entry.scores = _scores(row, _OF_IMAGES if wanted else _OF_IMAGES + _OF_MASKS) | entry.scores
        entry.mask_scores |= dict.fromkeys(own, _scores(row, _OF_MASKS))
        entry.odd_mask = row.get("odd_mask") or entry.odd_mask
        if wanted and not own:
            lacking.append(image.image_id)
    if lacking:
        log.warning("The queue ranks masks that have changed or are not in use, of %s.", some_of(lacking))
    return list(entries.values())


def _scores(row: Mapping[str, float], columns: tuple[str, ...]) -> Scores:
    return {name: round(row[name], 4) for name in columns if math.isfinite(row.get(name, math.nan))}
