"""LabelMe: a JSON file for each image."""

import math
from functools import partial
from typing import Any

from lesion_agreement.ingest.exports import shapes
from lesion_agreement.ingest.exports.shapes import Drawing, Shape, mark, stated_size
from lesion_agreement.ingest.listing import File

_BOXES = "rectangle", "oriented_rectangle"


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read_labelme(export: File, content: dict[str, Any]) -> list[Drawing]:
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    marks = [
        mark(shape["label"], partial(_shape, shape), shape.get("shape_type") in _BOXES)
        for shape in content["shapes"]
    ]
    # Files that were renamed together keep the old imagePath, which may now be another image's name.
    image_names = [f"{export.stem}.{content['imagePath'].rpartition('.')[2]}", content["imagePath"]]
    fields = {key: value for key, value in content.items() if not key.startswith(("image", "version"))}
    return [Drawing("LabelMe", export, export.folders, image_names, size, marks, "displayed", fields=fields)]


def _shape(shape: dict[str, Any]) -> Shape | None:
    points = shape["points"]
    match shape.get("shape_type") or "polygon":
        case "polygon":
            return shapes.polygon(points)
        case "linestrip":
            return shapes.closed_line(points)
        case "circle":
            return shapes.ellipse(points[0], [math.dist(*points)] * 2)
        case kind if kind in _BOXES:
            return shapes.box(*points) if len(points) == 2 else shapes.polygon(points)
        case "mask":
            return {"kind": "patch", "png": shape["mask"], "corner": [int(at) for at in points[0]]}
    return None
