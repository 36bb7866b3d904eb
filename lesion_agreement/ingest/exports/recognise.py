"""Finds the annotation tools' exports among a folder's files."""

import json
import re
import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.exports.coco import is_coco, read_coco
from lesion_agreement.ingest.exports.cvat import class_masks, read_cvat_masks, read_cvat_xml
from lesion_agreement.ingest.exports.imagej import read_imagej
from lesion_agreement.ingest.exports.label_studio import is_label_studio, read_label_studio
from lesion_agreement.ingest.exports.labelme import is_labelme, read_labelme
from lesion_agreement.ingest.exports.renamed import ExportedPictures
from lesion_agreement.ingest.exports.shapes import MISSHAPEN, Drawing, cause_of
from lesion_agreement.ingest.exports.yolo import read_yolo
from lesion_agreement.ingest.listing import File, Listing
from lesion_agreement.progress import Progress

EXPORT_EXTENSIONS = frozenset({"json", "xml", "roi", "zip"})
_JSON_READERS = (is_coco, read_coco), (is_labelme, read_labelme), (is_label_studio, read_label_studio)
_EXPORT_KEYS = re.compile(rb'"(annotations|shapes|images)"')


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
    parsed = json.loads(content) if _EXPORT_KEYS.search(content) else None
    return next((read(file, parsed) for fits, read in _JSON_READERS if fits(parsed)), [])
