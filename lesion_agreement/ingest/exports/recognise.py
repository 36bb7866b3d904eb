"""Finds the annotation tools' exports among a folder's files, and makes a row of each person's drawing."""

import json
import logging
import re
import struct
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from lesion_agreement.errors import MISSHAPEN, UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.annotators import name_by_folder
from lesion_agreement.ingest.exports.coco import is_coco, read_coco
from lesion_agreement.ingest.exports.cvat import class_masks, read_cvat_masks, read_cvat_xml
from lesion_agreement.ingest.exports.imagej import read_imagej
from lesion_agreement.ingest.exports.label_studio import is_label_studio, read_label_studio
from lesion_agreement.ingest.exports.labelme import is_labelme, read_labelme
from lesion_agreement.ingest.exports.renamed import ExportedPictures, id_without_image
from lesion_agreement.ingest.exports.shapes import Drawing, Mark, Shape, cause_of
from lesion_agreement.ingest.exports.yolo import read_yolo
from lesion_agreement.ingest.listing import File, Listing, file_name, match_key
from lesion_agreement.ingest.names import UNREVIEWED, split_of
from lesion_agreement.ingest.pictures.sorting import SMALL_SIDE
from lesion_agreement.ingest.search import Row, Search
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.regions import rasterize
from lesion_agreement.progress import Progress

logger = logging.getLogger(__name__)

EXPORT_EXTENSIONS = frozenset({"json", "xml", "roi", "zip"})
_JSON_READERS = (is_coco, read_coco), (is_labelme, read_labelme), (is_label_studio, read_label_studio)
_EXPORT_KEYS = re.compile(rb'"(annotations|shapes|images)"')
_UNNAMED = "unnamed"
_ERASERS = frozenset({"background", "_background_"})  # how CVAT and LabelMe cut a hole
_IMAGES_COMPARED = 5
_SAME_OUTLINE = 0.97  # as a Jaccard index; formats round their corners differently


def find_drawings(listing: Listing) -> tuple[list[Drawing], list[File]]:
    """The drawings, and the pictures that are not part of an export."""
    files = [file for file in listing.others if file.extension in EXPORT_EXTENSIONS or _is_labelmap(file)]
    exported = {mask for file in filter(_is_labelmap, files) for mask in class_masks(file, listing.pictures)}
    pictures = [file for file in listing.pictures if file not in exported]
    index = ExportedPictures(pictures)
    drawings = read_yolo([file for file in listing.others if file.extension == "txt"], index)
    for file in Progress(files, "Reading exports"):
        try:
            drawings += _read(file, listing, index)
        except (*MISSHAPEN, OSError, ParseError, struct.error, zipfile.BadZipFile) as error:
            way_out = "Export it again, or move it out of the folder."
            raise UserError(f"Cannot read the export {file.path}: {cause_of(error)}. {way_out}") from error
    return drawings, pictures


def _is_labelmap(file: File) -> bool:
    return (file.stem, file.extension) == ("labelmap", "txt")


def _read(file: File, listing: Listing, index: ExportedPictures) -> Iterable[Drawing]:
    """Nothing for a file of another kind. A damaged export is an error: its annotator would vanish."""
    if _is_labelmap(file):
        return read_cvat_masks(file, listing.pictures) if class_masks(file, listing.pictures) else []
    if file.extension == "zip" and "roi" not in file.stem.lower() and not zipfile.is_zipfile(file.path):
        return []
    if file.extension in ("roi", "zip"):
        return read_imagej(file, index)
    content = Path(file.path).read_bytes()
    if file.extension == "xml":
        return read_cvat_xml(file) if b"<annotations" in content else []
    parsed = json.loads(content) if _EXPORT_KEYS.search(content) else {}
    return next((read(file, parsed) for fits, read in _JSON_READERS if fits(parsed)), [])


def rows_of(drawings: Sequence[Drawing], pictures: Sequence[File], search: Search) -> list[Row]:
    """An image on which nothing was drawn gets no mask: it may have been skipped, so it is not empty."""
    chosen = _choose_labels(drawings, search.settings.label)
    index = ExportedPictures(pictures)
    copies = index.renamed_copies()
    drawn = []
    for drawing in drawings:
        export, names, shapes = drawing.export, drawing.image_names, _shapes(drawing.marks, chosen)
        if not shapes and (not drawing.complete or any(_key(mark) in chosen for mark in drawing.marks)):
            continue
        image = index.find(names, export.path)
        row = Row.of_image(image) if image else Row(id_without_image(names[0]), root=export.root)
        row.image_id, row.image = copies.get(row.image, (row.image_id, row.image))
        if drawing.split and split_of(row.folders[-2:]) not in ("", drawing.split):
            raise UserError(
                f"{export.path} has {row.image_id} in the split {drawing.split}, but its folder says "
                f"{split_of(row.folders)}: {row.image}. Move the image, or correct the task's subset."
            )
        row.mask, row.mask_root, row.place, row.split = export.path, export.root, drawing.place, drawing.split
        row.frame, row.layout = drawing.frame, drawing.layout
        row.origin = UNREVIEWED if drawing.is_predicted else ""
        row.region = json.dumps({"size": drawing.size, "shapes": shapes}, separators=(",", ":"))
        row.metadata = _flat(drawing.fields)
        drawn.append((row, drawing))
    _name_annotators(drawn)
    rows = [row for row, _ in drawn]
    _question_repeats(rows, search)
    # The other copies of an image are no images without a mask.
    used = {row.image for row in rows}
    spare = {path: id for path, (id, first) in copies.items() if first in used and path != first}
    spare_files = (file for file in pictures if file.path in spare)
    return rows + [replace(Row.of_image(file), image_id=spare[file.path]) for file in spare_files]


def _flat(fields: Mapping[str, Any]) -> dict[str, str]:
    """An image's fields as a table's cells, those of nested objects included."""
    flat: dict[str, str] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            flat |= _flat(value)
        elif isinstance(value, str | int | float):
            flat["_".join(key.lower().split())] = str(value)
    return flat


def _question_repeats(rows: Sequence[Row], search: Search) -> None:
    """One task that was exported in two formats must not pass for two annotators who agree perfectly."""
    by_layout = grouped(rows, lambda row: row.layout).values()
    for one, other in combinations(({row.key: row for row in own} for own in by_layout), 2):
        pairs = [(one[key], other[key]) for key in one if key in other][:_IMAGES_COMPARED]
        masks = ([_small(row.region) for row in pair] for pair in pairs)
        if pairs and all((a & b).sum() > _SAME_OUTLINE * (a | b).sum() for a, b in masks):
            files = [row.mask for row in pairs[0]]
            what = f"{' and '.join(files)} hold the same outlines, and would count as two annotators."
            names = list(map(file_name, files))
            answers = {f"For {kept}": search.ignoring([left]) for kept, left in (names, names[::-1])}
            search.questions.add(what, answers)


def _small(region: str) -> Mask:
    """A damaged region is empty here, and is reported by the check of all files."""
    try:
        return resize_mask(rasterize(region, (SMALL_SIDE, SMALL_SIDE)), SMALL_SIDE, SMALL_SIDE)
    except UserError:
        return np.zeros((SMALL_SIDE, SMALL_SIDE), bool)


def _key(mark: Mark) -> str:
    return match_key(mark.label.strip()) or _UNNAMED


def _choose_labels(drawings: Sequence[Drawing], label: Sequence[str]) -> set[str]:
    marks = [mark for drawing in drawings for mark in drawing.marks]
    found = Counter(_key(mark) for mark in marks if _key(mark) not in _ERASERS)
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
        logger.warning("%s: left out %d lines, points or bare boxes, which are no areas", where, open_shapes)
    return chosen


def _shapes(marks: Sequence[Mark], chosen: set[str]) -> list[Shape]:
    """A box beside an outline only says where the outline is."""
    lesion = [mark for mark in marks if mark.shape and _key(mark) in chosen]
    outlines = [mark for mark in lesion if not mark.is_box] or lesion
    return [
        {**mark.shape, "erase": True} if _key(mark) in _ERASERS else mark.shape
        for mark in marks
        if mark.shape and outlines and (_key(mark) in _ERASERS or mark in outlines)
    ]


def _name_annotators(drawn: Sequence[tuple[Row, Drawing]]) -> None:
    """A tool's user tells people apart only within an export: on their own machine, everyone is user 1."""
    name_by_folder([row for row, _ in drawn], across_roots=True)
    users: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for _, drawing in drawn:
        users[drawing.place].add(drawing.annotator)
    for row, drawing in drawn:
        user = drawing.annotator if len(users[drawing.place]) > 1 or not row.annotator else ""
        row.annotator = "/".join(filter(None, (row.annotator, user)))
