"""Makes rows of drawings: chooses the label, finds the images and names the annotators."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.exports.renamed import ExportedPictures, id_without_image
from lesion_agreement.ingest.exports.shapes import Drawing, Mark, Shape
from lesion_agreement.ingest.listing import File, match_key
from lesion_agreement.ingest.names import split_in, split_of
from lesion_agreement.ingest.pictures.annotators import name_by_folder
from lesion_agreement.ingest.pictures.pairing import image_row
from lesion_agreement.ingest.rows import Row

logger = logging.getLogger(__name__)

_UNNAMED = "unnamed"
_ERASERS = frozenset({"background", "_background_"})  # how CVAT and LabelMe cut a hole


def rows_of(drawings: Sequence[Drawing], pictures: Sequence[File], label: Sequence[str]) -> list[Row]:
    """An image on which nothing was drawn gets no mask: it may have been skipped, so it is not empty."""
    chosen = _choose_labels(drawings, label)
    index = ExportedPictures(pictures)
    copies = index.renamed_copies()
    drawn = []
    for drawing in drawings:
        export, shapes = drawing.export, _shapes(drawing.marks, chosen)
        if not shapes and (not drawing.complete or any(_key(mark) in chosen for mark in drawing.marks)):
            continue
        image = index.find(drawing.image_names, export.path)
        row = image_row(image) if image else Row(id_without_image(drawing.image_names[0]))
        row.image_id, row.image = copies.get(row.image, (row.image_id, row.image))
        if drawing.split and row.split not in ("", drawing.split):
            raise UserError(
                f"{export.path} has {row.image_id} in the split {drawing.split}, but its folder says "
                f"{row.split}: {row.image}. Move the image, or correct the task's subset."
            )
        row.split = row.split or drawing.split
        row.mask, row.root, row.frame, row.layout = export.path, export.root, drawing.frame, drawing.layout
        row.region = json.dumps({"size": drawing.size, "shapes": shapes}, separators=(",", ":"))
        if drawing.place != export.folders:  # a file for many images, such as instances_train.json
            row.split = row.split or split_in(export.stem)
        if export.root != export.path:  # the folders above a root say nothing
            row.split = row.split or split_of(export.root, export.folders)
        drawn.append((row, drawing))
    _name_annotators(drawn)
    rows = [row for row, _ in drawn]
    # The other copies of an image are no images without a mask.
    used = {row.image for row in rows}
    spare = {path for path, (_, first) in copies.items() if first in used and path != first}
    files = (file for file in pictures if file.path in spare)
    return rows + [replace(image_row(file), image_id=copies[file.path][0]) for file in files]


def _key(mark: Mark) -> str:
    return match_key(mark.label.strip()) or _UNNAMED


def _choose_labels(drawings: Sequence[Drawing], label: Sequence[str]) -> set[str]:
    marks = [mark for drawing in drawings for mark in drawing.marks]
    found = Counter(_key(mark) for mark in marks if mark.shape and _key(mark) not in _ERASERS)
    where = some_of(dict.fromkeys(drawing.export.root for drawing in drawings))
    counts = some_of((f"{name} ({count})" for name, count in found.most_common()), 20)
    wanted = {match_key(name.strip()) for name in label}
    if not wanted and len(found) > 1:
        raise UserError(
            f"The export in {where} has several labels: {counts}. Say which is the lesion with "
            "data.label=NAME, or join several with 'data.label=[A,B]'."
        )
    chosen = wanted if wanted and set(found) - {_UNNAMED} else set(found)
    if found and not chosen & set(found):
        raise UserError(f"data.label is {some_of(label)}, but the labels in {where} are: {counts}.")
    if absent := chosen - set(found):
        logger.warning("%s has no label %s; its labels are: %s", where, some_of(sorted(absent)), counts)
    if open_shapes := sum(not mark.shape and (_key(mark) in chosen or not found) for mark in marks):
        logger.warning(
            "%s: left out %d lines, points or bare boxes, which outline no area", where, open_shapes
        )
    return chosen


def _shapes(marks: Sequence[Mark], chosen: set[str]) -> list[Shape]:
    """A box beside an outline only says where the outline is."""
    lesion = [mark for mark in marks if mark.shape and _key(mark) in chosen]
    if not lesion:
        return []
    only_boxes = all(mark.is_box for mark in lesion)
    return [
        {**mark.shape, "erase": True} if _key(mark) in _ERASERS else mark.shape
        for mark in marks
        if mark.shape and (_key(mark) in _ERASERS or (_key(mark) in chosen and mark.is_box == only_boxes))
    ]


def _name_annotators(drawn: Sequence[tuple[Row, Drawing]]) -> None:
    """A tool's user tells people apart only within an export: on their own machine, everyone is user 1."""
    name_by_folder([(row, drawing.place) for row, drawing in drawn])
    users: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for _, drawing in drawn:
        users[drawing.place].add(drawing.annotator)
    for row, drawing in drawn:
        user = drawing.annotator if len(users[drawing.place]) > 1 or not row.annotator else ""
        row.annotator = "/".join(filter(None, (row.annotator, user)))
