"""COCO JSON: polygons and run lengths."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from lesion_agreement.ingest.exports.shapes import Drawing, Mark, Shape, mark, polygon, stated_size
from lesion_agreement.ingest.listing import File
from lesion_agreement.pixels.orientation import STRETCHED

# COCO has no field for the annotator; these are the ones that tools add.
_ANNOTATOR_KEYS = ("annotator", "annotator_id", "user_id", "creator")
_OF_THE_FILE = ("id", "file_name", "width", "height")  # an image's other fields may name its patient


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def read_coco(export: File, content: dict[str, Any]) -> Iterator[Drawing]:
    labels = {category["id"]: category["name"] for category in content.get("categories", [])}
    images = {image["id"]: image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have the same id")
    marks: dict[tuple[Any, str], list[Mark]] = defaultdict(list)
    for annotation in content["annotations"]:
        category = annotation.get("category_id", "")
        label, outline = str(labels.get(category, category)), annotation.get("segmentation")
        annotator = next((str(annotation[key]) for key in _ANNOTATOR_KEYS if key in annotation), "")
        images[annotation["image_id"]].setdefault("attributes", annotation.get("attributes"))  # of CVAT
        # Every annotation has a bbox, so one says nothing of an outline.
        has_parts = isinstance(outline, list) and outline and isinstance(outline[0], list)
        for part in outline if has_parts else [outline]:
            marks[annotation["image_id"], annotator].append(mark(label, partial(_shape, part)))
    # Many tools write COCO, and they differ in whether they follow the EXIF tag.
    info = content.get("info")
    frame = STRETCHED if isinstance(info, dict) and info.get("contributor") == "Label Studio" else ""
    is_predicted = all("score" in each for each in content["annotations"])  # a detector's confidence
    place = *export.folders, export.stem
    for (image_id, annotator), found in marks.items():
        image = images[image_id]
        size = stated_size(image.get("width"), image.get("height"))
        drawing = Drawing("COCO", export, place, [image["file_name"]], size, found, frame, annotator)
        fields = {key: value for key, value in image.items() if key not in _OF_THE_FILE}
        yield drawing._replace(fields=fields, is_predicted=is_predicted)


def _shape(outline: Any) -> Shape | None:
    if isinstance(outline, dict) and outline:
        return {"kind": "coco_runs", "size": outline["size"], "counts": outline["counts"]}
    return polygon(outline) if outline else None
