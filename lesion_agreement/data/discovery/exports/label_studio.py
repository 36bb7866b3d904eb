"""Label Studio's JSON export: polygons in percent, and brush strokes."""

import base64
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from lesion_agreement.data.discovery.exports.shapes import (
    Drawing,
    Mark,
    box,
    ellipse,
    polygon,
    refused,
    stated_size,
)
from lesion_agreement.data.discovery.listing import PICTURE_EXTENSIONS, File, file_name, split_extension

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def is_label_studio(content: Any) -> bool:
    task = content[0] if content and isinstance(content, list) else content
    return isinstance(task, dict) and {"data", "annotations"} <= task.keys()


def read_label_studio(export: File, content: Any) -> Iterator[Drawing]:
    """A task's `predictions` are a model's, and its `drafts` were never submitted: neither is read."""
    many = isinstance(content, list)
    place = (*export.folders, export.stem) if many else export.folders
    for task in content if many else [content]:
        for annotation in task["annotations"]:
            results = [result for result in annotation["result"] if "original_width" in result]
            if annotation.get("was_cancelled") or not results:
                continue
            # With a separate Labels tag, a region comes twice under one id: bare, and with its label.
            regions: dict[object, dict[str, Any]] = {}
            for number, result in enumerate(results):
                regions.setdefault(result.get("id", number), {}).update(result["value"])
            width, height = results[0]["original_width"], results[0]["original_height"]
            marks = [mark for value in regions.values() for mark in _marks(value, width, height)]
            if any(result.get("image_rotation") for result in results):
                cause = "it was drawn on a rotated view (image_rotation); rotate it back and submit it again"
                marks = [mark._replace(shape=refused(cause)) for mark in marks]
            user = annotation.get("completed_by") or ""
            user = user.get("email") or user["id"] if isinstance(user, dict) else user
            annotator = f"user {user}" if isinstance(user, int) else user
            size = stated_size(width, height)
            yield Drawing(
                "Label Studio", export, place, _image_names(task["data"]), size, marks, "displayed", annotator
            )


def _image_names(data: dict[str, Any]) -> list[str]:
    for address in [data.get("image"), *data.values()]:
        parts = urlsplit(address if isinstance(address, str) else "")
        path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]  # local files are served as ?d=PATH
        if split_extension(path)[1] in PICTURE_EXTENSIONS:
            # An upload gets a random prefix, and underscores for its spaces.
            uploaded = _UPLOAD_PREFIX.sub("", file_name(path))
            return [path, uploaded, uploaded.replace("_", " ")]
    raise ValueError(f"a task names no image: {str(data)[:100]}")


def _marks(value: dict[str, Any], width: int, height: int) -> list[Mark]:
    scale, degrees = np.array([width, height]) / 100, value.get("rotation", 0)

    def scaled(across: str, down: str) -> Any:
        return scale * (value[across], value[down])

    shape, is_box = None, False
    if "rle" in value:
        shape = {"kind": "brush", "bits": base64.b64encode(bytes(value["rle"])).decode()}
    elif "points" in value:
        shape = polygon(value["points"] * scale)
    elif "radiusX" in value:
        shape = ellipse(scaled("x", "y"), scaled("radiusX", "radiusY"), degrees)
    elif "height" in value:
        corner = scaled("x", "y")
        shape, is_box = box(corner, corner + scaled("width", "height"), degrees, corner), True
    labels = [label for key, found in value.items() if key.endswith("labels") for label in found]
    return [Mark(label, shape, is_box) for label in labels or [""]]
