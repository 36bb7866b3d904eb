"""LabelMe: a JSON file for each image."""

import math
from typing import Any

from lesion_agreement.data.discovery.exports.shapes import Drawing, Mark, box, ellipse, polygon, stated_size
from lesion_agreement.data.discovery.listing import File


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read_labelme(export: File, content: dict[str, Any]) -> list[Drawing]:
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    marks = [_mark(shape) for shape in content["shapes"]]
    # Files that were renamed together keep the old imagePath, which may now be another image's name.
    image_names = [f"{export.stem}.{content['imagePath'].rpartition('.')[2]}", content["imagePath"]]
    return [Drawing("LabelMe", export, export.folders, image_names, size, marks, "displayed")]


def _mark(shape: dict[str, Any]) -> Mark:
    label, points = shape["label"], shape["points"]
    match shape.get("shape_type") or "polygon":
        case "polygon":
            return Mark(label, polygon(points))
        case "circle":
            return Mark(label, ellipse(points[0], [math.dist(*points)] * 2))
        case "rectangle" | "oriented_rectangle":
            return Mark(label, box(*points) if len(points) == 2 else polygon(points), is_box=True)
        case "mask":
            return Mark(
                label, {"kind": "patch", "png": shape["mask"], "corner": [int(at) for at in points[0]]}
            )
    return Mark(label, None)
