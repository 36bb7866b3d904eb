"""The images to review, worst first: the audit's worklist, or any ranked table."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lesion_agreement.agreement.worklist import worklist
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.lookup import Lookup
from lesion_agreement.data.decisions.table import FORMAT_VERSION as DECISIONS_VERSION
from lesion_agreement.data.decisions.table import mask_digests, mask_names
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.errors import UserError, refuse_newer, some_of
from lesion_agreement.io.tables import read_rows

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_OUR_TABLES = ("worklist.csv", "suspects.csv", "doubt.csv", "second_opinion.csv")
_OF_IMAGES = ("kappa", "dice", "doubt", "expected_dice")
_OF_MASKS = ("predicted_kappa", "model_kappa", "score")  # the image's, in a row that names no mask
_COLUMNS = ("image_id", "mask", "mask_digest", "odd_mask", "decision", "format_version")

Scores = dict[str, float]


@dataclass
class Entry:
    image: int  # its row in the data set's `images`
    rank: int
    scores: Scores = field(default_factory=dict)
    mask_scores: dict[int, Scores] = field(default_factory=dict)  # by row of `masks`
    odd_mask: int | None = None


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
    images = dataset.images
    rows = worklist(dataset, Selection()).to_dict("records") if (images["n_masks"] > 1).any() else []
    blank = dataset.masks.loc[~dataset.masks["area"].between(0, 0.99, "neither"), "image_id"]
    rest = images.assign(blank=images["image_id"].isin(blank))[images["n_masks"] < 2]
    rest = rest.sort_values(["blank", "n_masks"], ascending=False, kind="stable")
    return _entries(rows + [{"image_id": image_id} for image_id in rest["image_id"]], dataset)


def read_queue(path: Path, dataset: Dataset) -> list[Entry]:
    """The table's images, in the order of their first rows."""
    table = read_rows(path, (*_COLUMNS, *_OF_IMAGES, *_OF_MASKS))
    if "image_id" not in table.columns:
        raise UserError(f"queue={path} has no column image_id; it has {some_of(table.columns, 12)}.")
    rows = list(table.rows.values())
    newest = DECISIONS_VERSION if "decision" in table.columns else FORMAT_VERSION
    for version in {row.get("format_version") for row in rows}:
        refuse_newer(path, int(_number(version) or 0), newest)
    lookup = Lookup([dataset])
    known = {image.image_id for image in lookup.images}
    for row in rows:
        if images := lookup.named(row["image_id"]):
            row["image_id"] = images[0].image_id
    named, used = {row["image_id"] for row in rows}, set(dataset.images["image_id"])
    if unknown := sorted(image_id or "an empty cell" for image_id in named - known):
        raise UserError(
            f"queue={path} names {len(unknown)} images that {dataset.name} lacks: {some_of(unknown)}. Its "
            f"ids are such as {min(known)}. Give the data.root that was ranked, or remove these rows."
        )
    if not named & used:
        raise UserError(f"queue={path} names no image that is in use. Check it, and the data.* keys.")
    log.info("%s names %d of the %d images in use.", path.name, len(named & used), len(used))
    return _entries([row for row in rows if row["image_id"] in used], dataset)


def _entries(rows: list[dict], dataset: Dataset) -> list[Entry]:
    """A row with a mask's digest, or else its name, gives its scores to that mask."""
    image_rows = {image_id: row for row, image_id in enumerate(dataset.images["image_id"])}
    spans, names, digests = dataset.mask_spans(), mask_names(dataset).tolist(), mask_digests(dataset).tolist()
    entries: dict[int, Entry] = {}
    lacking = []
    for row in rows:
        image = image_rows[row["image_id"]]
        entry = entries.setdefault(image, Entry(image, rank=len(entries) + 1))
        wanted, among = (row["mask_digest"], digests) if row.get("mask_digest") else (row.get("mask"), names)
        own = [at for at in spans[image] if among[at] == wanted]
        entry.scores = _scores(row, _OF_IMAGES if wanted else _OF_IMAGES + _OF_MASKS) | entry.scores
        entry.mask_scores |= dict.fromkeys(own, _scores(row, _OF_MASKS))
        entry.odd_mask = next((at for at in spans[image] if names[at] == row.get("odd_mask")), entry.odd_mask)
        if wanted and not own:
            lacking.append(row["image_id"])
    if lacking:
        log.warning("The queue ranks masks that have changed or are not in use, of %s.", some_of(lacking))
    return list(entries.values())


def _scores(row: Mapping[str, object], columns: tuple[str, ...]) -> Scores:
    return {name: round(number, 4) for name in columns if (number := _number(row.get(name))) is not None}


def _number(cell: object) -> float | None:
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
