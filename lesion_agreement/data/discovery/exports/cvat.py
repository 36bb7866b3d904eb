"""CVAT's exports "CVAT for images" (XML) and "Segmentation mask"."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from lesion_agreement.data.discovery.exports.shapes import Drawing, Mark, box, ellipse, polygon, stated_size
from lesion_agreement.data.discovery.listing import File
from lesion_agreement.io.tables import read_text


def read_cvat_xml(export: File) -> Iterator[Drawing]:
    root = ElementTree.parse(export.path).getroot()
    if root.find("track") is not None:
        raise ValueError("it holds video tracks; choose the format 'CVAT for images'")
    for image in root.iterfind("image"):
        shapes = sorted(image, key=lambda shape: int(shape.get("z_order", 0)))
        marks = [_mark(shape) for shape in shapes if shape.tag != "tag"]
        size = stated_size(image.get("width"), image.get("height"))
        yield Drawing(
            "CVAT XML",
            export,
            (*export.folders, export.stem),
            [image.attrib["name"]],
            size,
            marks,
            "displayed",
        )


def _mark(shape: ElementTree.Element) -> Mark:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    label, degrees = shape.get("label", ""), float(shape.get("rotation", 0))
    match shape.tag:
        case "polygon":
            return Mark(label, polygon(shape.attrib["points"].replace(";", ",").split(",")))
        case "ellipse":
            return Mark(label, ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees))
        case "box":
            return Mark(label, box(numbers("xtl", "ytl"), numbers("xbr", "ybr"), degrees), is_box=True)
        case "mask":
            counts = [int(count) for count in shape.attrib["rle"].split(",")]
            frame = [int(number) for number in numbers("left", "top", "width", "height")]
            return Mark(label, {"kind": "box_runs", "counts": counts, "box": frame})
    return Mark(label, None)


def class_masks(labelmap: File, pictures: Sequence[File]) -> list[File]:
    folder = (*labelmap.folders, "SegmentationClass")
    return [file for file in pictures if file.folders[: len(folder)] == folder]


def read_cvat_masks(labelmap: File, pictures: Sequence[File]) -> Iterator[Drawing]:
    lines = [line.strip() for line in read_text(Path(labelmap.path)).splitlines()]
    classes = [line.rsplit(":", 3)[:2] for line in lines if line and not line.startswith("#")]
    colors = [[int(level) for level in color.split(",")] for _, color in classes]
    for file in class_masks(labelmap, pictures):
        content = Path(file.path).read_bytes()
        picture = {"kind": "class_map", "png": base64.b64encode(content).decode(), "colors": colors}
        marks = [
            Mark(name, {**picture, "index": index})
            for index, (name, _) in enumerate(classes)
            if name != "background"
        ]
        # The mask has its image's path, but not its extension.
        image = "/".join((*file.folders[len(labelmap.folders) + 1 :], f"{file.stem}.{file.extension}"))
        size = Image.open(io.BytesIO(content)).size
        yield Drawing("CVAT masks", file, labelmap.folders, [image], size, marks, "displayed")
