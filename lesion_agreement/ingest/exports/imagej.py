"""ImageJ's `.roi` files and `RoiSet.zip` archives. They name no image, so their own names must."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from lesion_agreement.ingest.exports.renamed import ExportedPictures
from lesion_agreement.ingest.exports.shapes import Drawing, Mark, box, ellipse, polygon, refused
from lesion_agreement.ingest.layouts import MASK_NAMES
from lesion_agreement.ingest.listing import File, file_name, match_key

_AUTOMATIC_NAME = re.compile(r"\d{4,}(-\d+)+")  # the ROI Manager names a selection by its position
_ROI_SET = re.compile(r"[-_ ]?(roiset|rois?)$|^roiset[-_ ]", re.I)


def read_imagej(export: File, index: ExportedPictures) -> Iterator[Drawing]:
    """The image is named by the file (`a.roi`, `a_RoiSet.zip`), by its folder, or by each ROI in a set."""
    bare_stem, id = _ROI_SET.sub("", export.stem), MASK_NAMES.first(export.stem)[1]["id"]
    own_names = export.stem, bare_stem, id, *export.folders[-1:]
    image = next((name for name in own_names if index.find([name], export.path)), None)
    by_image: dict[str, list[Mark]] = defaultdict(list)
    for name, roi in _read_rois(export):
        target = image or (name if export.extension == "zip" else export.stem)
        unnamed = _AUTOMATIC_NAME.fullmatch(name) or match_key(name).startswith(match_key(target))
        by_image[target].append(_mark("" if unnamed else name, roi))
    place = export.folders if image or export.extension == "roi" else (*export.folders, bare_stem)
    for target, marks in by_image.items():
        yield Drawing("ImageJ", export, place, [target], None, marks, "stored")


def _read_rois(export: File) -> list[tuple[str, ImagejRoi]]:
    if export.extension == "roi":
        roi = ImagejRoi.frombytes(Path(export.path).read_bytes())
        return [(roi.name, roi)]
    with zipfile.ZipFile(export.path) as archive:
        return [
            (file_name(member).removesuffix(".roi"), ImagejRoi.frombytes(archive.read(member)))
            for member in archive.namelist()
            if member.endswith(".roi") and not file_name(member).startswith(".")
        ]


def _mark(label: str, roi: ImagejRoi) -> Mark:
    corner, opposite = (roi.left, roi.top), (roi.right, roi.bottom)
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        cause = "is a spline, of which ImageJ saves only the knots; apply Edit > Selection > Interpolate"
        return Mark(label, refused(cause))
    if roi.composite or roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        try:
            return Mark(label, polygon(*roi.coordinates(multi=True)))
        except NotImplementedError:
            return Mark(label, refused("has curved parts; apply Edit > Selection > Create Mask, and save it"))
    if roi.roitype == ROI_TYPE.OVAL:
        radii = (roi.right - roi.left) / 2, (roi.bottom - roi.top) / 2
        return Mark(label, ellipse((roi.left + radii[0], roi.top + radii[1]), radii))
    if roi.roitype == ROI_TYPE.RECT and not roi.subtype:  # a subtype is text or a pasted picture
        return Mark(label, box(corner, opposite), is_box=True)
    return Mark(label, None)
