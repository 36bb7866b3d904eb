"""YOLO's label files: for each object a line with its class, and its corners as shares of the image."""

import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import yaml

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.exports.renamed import ExportedPictures
from lesion_agreement.ingest.exports.shapes import Drawing, Shape, mark
from lesion_agreement.ingest.listing import File, path_parts
from lesion_agreement.io.tables import read_text
from lesion_agreement.progress import Progress

_SHARE = r"[ \t]+-?[01](?:\.\d*)?(?:e-\d+)?|[ \t]+\d(?:\.\d*)?e-\d+"
_POLYGON = re.compile(rf"^\d+(?:{_SHARE}){{6,}}\s*$", re.M)
_CLASS_FILES = "data.yaml", "dataset.yaml", "classes.txt", "obj.names"
_LEVELS_UP = 3  # as from labels/train/ to data.yaml
_SLACK = 0.01  # Ultralytics allows as much beyond the image


def read_yolo(files: Sequence[File], pictures: ExportedPictures) -> list[Drawing]:
    """Of text files, those that lie in `labels/`, or among polygons and under an image's name."""
    texts = {}
    for file in Progress(files, "Reading label files"):
        if file.stem != "classes" and (_in_labels(file) or pictures.has(file.stem)):
            texts[file] = Path(file.path).read_text("utf-8-sig", "replace")
    classes_of = cache(_classes)
    folders = {Path(file.path).parent for file, text in texts.items() if _POLYGON.search(text)}
    outlined = set(filter(classes_of, folders))
    if not outlined:  # a detector's boxes outline no lesion
        return []
    drawings = []
    for file, text in texts.items():
        folder = Path(file.path).parent
        if (folder in outlined or _in_labels(file)) and (classes := classes_of(folder)):
            names, complete = classes
            lines = filter(None, map(str.split, text.splitlines()))
            marks = [mark(names.get(number, number), partial(_shape, shares)) for number, *shares in lines]
            folders_of_image = ("images" if part == "labels" else part for part in path_parts(file.path)[:-1])
            image = "/".join((*folders_of_image, file.stem))
            drawing = Drawing("YOLO", file, file.folders, [image], None, marks, "displayed")
            drawings.append(drawing._replace(complete=complete))
    return drawings


def _in_labels(file: File) -> bool:
    return "labels" in path_parts(file.path)[-_LEVELS_UP:-1]


def _classes(folder: Path) -> tuple[dict[str, str], bool] | None:
    """Their names by number, and whether an empty file means no lesion. None if the points are a pose's.

    It does to Ultralytics. Label Studio, which writes classes.txt, leaves one for each task that is not done.
    """
    paths = (above / name for above in [folder, *folder.parents][:_LEVELS_UP] for name in _CLASS_FILES)
    if not (path := next(filter(Path.is_file, paths), None)):
        return {}, False
    if path.suffix != ".yaml":
        return {str(number): name for number, name in enumerate(read_text(path).splitlines())}, False
    try:
        stated = yaml.load(read_text(path), yaml.BaseLoader)
        names = stated.get("names", {})
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
    except (yaml.YAMLError, AttributeError) as error:
        raise UserError(f"Cannot read the class names in {path}: {error}. Export it again.") from error
    return None if "kpt_shape" in stated else ({str(number): str(name) for number, name in numbered}, True)


def _shape(cells: list[str]) -> Shape | None:
    shares = np.array(cells, dtype=float)
    if len(shares) in (4, 5):  # every detector's label is a box, so one says nothing of an outline
        return None
    if len(shares) < 4 or len(shares) % 2 or not (np.abs(shares - 0.5) <= 0.5 + _SLACK).all():
        raise ValueError("a line is not a class and pairs of shares from 0 to 1")
    return {"kind": "rings", "rings": [shares.tolist()], "unit": [1, 1]}
