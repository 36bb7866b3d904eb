"""CVAT's exports "CVAT for images" (XML) and "Segmentation mask"."""

import base64
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, parse

from PIL import Image

from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.exports import shapes
from lesion_agreement.ingest.exports.renamed import REPEAT
from lesion_agreement.ingest.exports.shapes import Drawing, Mark, Shape, mark, stated_size
from lesion_agreement.ingest.listing import File
from lesion_agreement.ingest.names import split_in
from lesion_agreement.io.tables import read_text


def read_cvat_xml(export: File) -> Iterator[Drawing]:
    root = parse(export.path).getroot()
    if root.find("track") is not None:
        raise ValueError("it holds video tracks; choose the format 'CVAT for images'")
    images, place = root.findall("image"), (*export.folders, export.stem)
    tasks = {task.findtext("id", ""): task for task in root.iterfind("meta/project/tasks/task")}
    originals = _originals(images) if tasks else {}
    annotators = _annotators(tasks, images, originals)
    for image in images:
        marks = [
            mark(shape.get("label", ""), partial(_shape, shape), shape.tag == "box")
            for shape in sorted(image, key=lambda shape: int(shape.get("z_order", 0)))
            if shape.tag != "tag"
        ]
        subset = image.get("subset") or root.findtext("meta/*/subset") or ""
        annotator = annotators.get(image.get("task_id", ""), "")
        names = [image.attrib["name"], *([originals[image].attrib["name"]] if image in originals else [])]
        names = [f"{image.get('subset')}/{name}" for name in names] if image.get("subset") else names
        drawing = Drawing("CVAT XML", export, place, names, _size(image), marks, "displayed", annotator)
        fields = {each.get("name", ""): each.text for each in image.iterfind("*/attribute")}
        yield drawing._replace(split=split_in(subset), fields=fields)


def _size(image: Element) -> tuple[int, int] | None:
    return stated_size(image.get("width"), image.get("height"))


def _originals(images: Sequence[Element]) -> dict[Element, Element]:
    """A project's export calls the second `a.jpg` of a subset `a_1.jpg`, and the third `a_2.jpg`."""
    by_stem = {(image.get("subset"), image.attrib["name"].rpartition(".")[0]): image for image in images}
    originals = {}
    for image in images:
        subset, stem = image.get("subset"), image.attrib["name"].rpartition(".")[0]
        if by_stem[subset, stem].get("task_id") != image.get("task_id"):
            raise ValueError(f"CVAT renamed two images to {image.attrib['name']}; export each task by itself")
        first = by_stem.get((subset, repeat["original"])) if (repeat := REPEAT.fullmatch(stem)) else None
        if (
            first is not None
            and first.get("task_id") != image.get("task_id")
            and _size(first) == _size(image)
        ):
            originals[image] = first
    return originals


def _annotators(
    tasks: dict[str, Element], images: Sequence[Element], originals: dict[Element, Element]
) -> dict[str, str]:
    """By task: its assignee, or its name where that would not tell apart the tasks that share an image."""
    assignees = {key: task.findtext("assignee/username", "") for key, task in tasks.items()}
    by_name = grouped(images, lambda image: originals.get(image, image).get("name")).values()
    sharing = [keys for own in by_name if len(keys := {image.get("task_id", "") for image in own}) > 1]
    if all(len({assignees.get(key) for key in keys} - {""}) == len(keys) for keys in sharing):
        return assignees
    return {key: task.findtext("name") or f"task {key}" for key, task in tasks.items()}


def _shape(shape: Element) -> Shape | None:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation", 0))
    match shape.tag:
        case "polygon" if shape.attrib["points"]:
            return shapes.polygon(shape.attrib["points"].replace(";", ",").split(","))
        case "polyline":
            return shapes.closed_line(shape.attrib["points"].replace(";", ",").split(","))
        case "ellipse":
            return shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        case "box":
            return shapes.box(numbers("xtl", "ytl"), numbers("xbr", "ybr"), degrees)
        case "mask":
            counts = [int(count) for count in shape.attrib["rle"].split(",")]
            frame = [int(number) for number in numbers("left", "top", "width", "height")]
            return {"kind": "box_runs", "counts": counts, "box": frame}
    return None


def class_masks(labelmap: File, pictures: Sequence[File]) -> list[File]:
    folder = (*labelmap.folders, "SegmentationClass")
    return [file for file in pictures if file.folders[: len(folder)] == folder]


def read_cvat_masks(labelmap: File, pictures: Sequence[File]) -> Iterator[Drawing]:
    lines = [line.strip() for line in read_text(Path(labelmap.path)).splitlines()]
    classes = [line.rsplit(":", 3)[:2] for line in lines if line and not line.startswith("#")]
    colors = [[int(level) for level in color.split(",")] for _, color in classes]
    labels = {index: name for index, (name, _) in enumerate(classes) if name != "background"}
    for file in class_masks(labelmap, pictures):
        png = base64.b64encode(Path(file.path).read_bytes()).decode()
        picture = {"kind": "class_map", "png": png, "colors": colors}
        marks = [Mark(name, {**picture, "index": index}) for index, name in labels.items()]
        # The mask has its image's path, but not its extension.
        image = "/".join((*file.folders[len(labelmap.folders) + 1 :], f"{file.stem}.{file.extension}"))
        with Image.open(file.path) as header:
            yield Drawing("CVAT masks", file, labelmap.folders, [image], header.size, marks, "displayed")
