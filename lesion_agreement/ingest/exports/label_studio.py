"""Label Studio's JSON export: outlines in percent, brush strokes and bitmasks."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from lesion_agreement.ingest.exports import shapes
from lesion_agreement.ingest.exports.shapes import Drawing, Mark, Shape, mark, stated_size
from lesion_agreement.ingest.listing import PICTURE_EXTENSIONS, File, split_extension

_CURVE_STEPS = np.linspace(0, 1, 24, endpoint=False)[:, None]
_STRAIGHT_HANDLE = 0.3  # where the editor puts a corner's control point, along the way to a curve's vertex


def is_label_studio(content: Any) -> bool:
    task = content[0] if content and isinstance(content, list) else content
    return isinstance(task, dict) and {"data", "annotations"} <= task.keys()


def read_label_studio(export: File, content: Any) -> Iterator[Drawing]:
    """A task's `predictions` are a model's, and its `drafts` were never submitted: neither is read."""
    many = isinstance(content, list)
    place = (*export.folders, export.stem) if many else export.folders
    annotations = [
        (task, annotation, [result for result in annotation["result"] if "original_width" in result])
        for task in (content if many else [content])
        for annotation in task["annotations"]
        if not annotation.get("was_cancelled")
    ]
    one_tag = len({result.get("to_name") for *_, results in annotations for result in results}) == 1
    for task, annotation, results in annotations:
        user = annotation.get("completed_by") or ""
        user = user.get("email") or user["id"] if isinstance(user, dict) else user
        annotator = f"user {user}" if isinstance(user, int) else user
        by_image = defaultdict(list)
        for result in results:
            by_image[_image_of(result, task["data"], one_tag)].append(result)
        for image, drawn in by_image.items():
            width, height = drawn[0]["original_width"], drawn[0]["original_height"]
            size, marks = stated_size(width, height), _marks(drawn, width, height)
            fields = {key: value for key, value in task["data"].items() if not _picture_path(value)}
            drawing = Drawing("Label Studio", export, place, [image], size, marks, "displayed", annotator)
            yield drawing._replace(fields=fields)


def _image_of(result: dict[str, Any], data: dict[str, Any], one_tag: bool) -> str:
    """A task may show a list of images, or have several Image tags. The export lacks their keys in `data`."""
    listed = {key: value if isinstance(value, list) else [value] for key, value in data.items()}
    paths = {key: list(map(_picture_path, addresses)) for key, addresses in listed.items()}
    keys, tag = [key for key in paths if any(paths[key])], result.get("to_name")
    if not keys:
        raise ValueError(f"a task names no image: {str(data)[:100]}")
    only_key = keys[0] if len(keys) == 1 else "image" if one_tag else None
    if (key := tag if tag in keys else only_key) not in keys:
        cause = f"a task has the images {', '.join(keys)}, and a region was drawn on the tag {tag}"
        raise ValueError(f"{cause}. Give each Image tag the name of its value")
    return paths[key][result.get("item_index") or 0]


def _picture_path(address: Any) -> str:
    parts = urlsplit(address if isinstance(address, str) else "")
    query = parse_qs(parts.query)  # local files are served as ?d=PATH, and some uploads as ?filepath=PATH
    path = (query.get("d") or query.get("filepath") or [unquote(parts.path)])[0]
    return path if split_extension(path)[1] in PICTURE_EXTENSIONS else ""


def _marks(results: list[dict[str, Any]], width: int, height: int) -> list[Mark]:
    # With a separate Labels tag, a region comes twice under one id: bare, and with its label.
    regions: dict[object, dict[str, Any]] = {}
    for number, result in enumerate(results):
        regions.setdefault(result.get("id", number), {}).update(result["value"])
    marks = []
    for value in regions.values():
        drawn = mark("", partial(_shape, value, width, height), is_box="height" in value)
        labels = [label for key, found in value.items() if key.endswith("labels") for label in found]
        marks += [drawn._replace(label=label) for label in labels or [""]]
    if any(result.get("image_rotation") for result in results):
        cause = "was drawn on a rotated view (image_rotation); rotate it back and submit it again"
        return [each._replace(shape=shapes.refused(cause)) for each in marks]
    return marks


def _shape(value: dict[str, Any], width: int, height: int) -> Shape | None:
    scale, degrees = np.array([width, height]) / 100, value.get("rotation", 0)

    def scaled(across: str, down: str) -> Any:
        return scale * (value[across], value[down])

    if "rle" in value:
        return {"kind": "brush", "bits": base64.b64encode(bytes(value["rle"])).decode()}
    if value.get("imageDataURL"):
        return {"kind": "bitmask", "png": value["imageDataURL"].partition(",")[2]}
    if value.get("points"):
        return shapes.polygon(value["points"] * scale)
    if value.get("vertices") and value.get("closed"):
        return shapes.polygon(_along_vector(value["vertices"]) * scale)
    if "radiusX" in value:
        return shapes.ellipse(scaled("x", "y"), scaled("radiusX", "radiusY"), degrees)
    if "height" in value:
        corner = scaled("x", "y")
        return shapes.box(corner, corner + scaled("width", "height"), degrees, corner)
    return None


def _along_vector(vertices: list[dict[str, Any]]) -> Any:
    """Points on a closed vector. Each vertex names the one before it, and may be a Bézier curve's."""
    if any(vertex.get("prevPointId") for vertex in vertices):
        following = {vertex.get("prevPointId"): vertex for vertex in vertices}
        chain = [following.get(None, vertices[0])]
        while len(chain) < len(vertices) and chain[-1]["id"] in following:
            chain.append(following[chain[-1]["id"]])
        if len({vertex["id"] for vertex in chain}) < len(vertices):
            raise ValueError("a vector branches or has several parts")
        vertices = chain

    def point(at: dict[str, Any]) -> Any:
        return np.array([at["x"], at["y"]], dtype=float)

    def control(vertex: dict[str, Any], name: str, other: dict[str, Any]) -> Any:
        if vertex.get("isBezier") and vertex.get(name):
            return point(vertex[name])
        return point(vertex) + _STRAIGHT_HANDLE * (point(other) - point(vertex))

    parts, t = [], _CURVE_STEPS
    for start, end in zip(vertices, [*vertices[1:], vertices[0]], strict=True):
        if start.get("isBezier") or end.get("isBezier"):
            first, second = control(start, "controlPoint2", end), control(end, "controlPoint1", start)
            handles = 3 * t * (1 - t) * ((1 - t) * first + t * second)
            parts.append((1 - t) ** 3 * point(start) + handles + t**3 * point(end))
        else:
            parts.append(point(start)[None])
    return np.concatenate(parts)
