"""The export for redrawing: each image upright, with its present outline in the form that a tool imports."""

import json
import logging
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent, tostring

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from lesion_agreement.data.decisions.loading import Reviewed
from lesion_agreement.data.decisions.requests import Request, draft_tag, outline_of
from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.orientation import to_displayed
from lesion_agreement.pixels.reading import opened, read_geometry, read_image
from lesion_agreement.review.naming import CODE_TABLE, shown_id
from lesion_agreement.review.pictures import Drafts
from lesion_agreement.review.settings import ReviewSettings, Tool
from lesion_agreement.scoring.predictions.masks import read_aligned
from lesion_agreement.settings import paths_in

log = logging.getLogger(__name__)

LIST_NAME = "redo.csv"
FORMAT_VERSION = 2  # since 2, the list has `of_image` and `replaces` only with `names=true`

_STEPS: dict[Tool, str] = {
    "label_studio": """\
  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={folder} label-studio
Create a project with config.xml as its labelling set-up, and import tasks.json. Under Settings, Cloud
Storage, add the local files {folder}/images, and do not sync them.
When the outlines are submitted, export them as JSON.""",
    "cvat": """\
Create a task of the files in images/, with labels.json pasted under Labels, Raw. Upload annotations.xml as
CVAT 1.1. When the outlines are done, export them as CVAT for images 1.1, and unpack the archive.""",
    "png": "Copy masks/, and paint over the copies: white is lesion. Keep their names.",
}
_COLOR = "#00e5ff"  # which no skin has
_LENGTH_BITS = (3, 4, 8, 16)  # of Label Studio's runs


class _Exported(NamedTuple):
    request: Request
    file_name: str
    width: int
    height: int
    box: list[int]  # of the outline: left, top, width, height
    runs: list[int]  # row by row, starting with skin; of the box for CVAT, else of the whole image


def send_to_redraw(reviewed: Reviewed, drafts: Drafts, settings: ReviewSettings, parent: Path) -> Path:
    """Export what waits to be redrawn into a folder under `parent`, and return that."""
    tool, data = settings.redraw, settings.data
    assert tool
    shown = {change.latest for change in reviewed.review.changes_in(reviewed.before)}
    # A filter on the annotator sends each person their own.
    is_filtered = data != data.unfiltered()
    requests = [each for each in reviewed.review.requests if not is_filtered or shown & {*each.masks}]
    if not requests:
        raise UserError(
            f"Nothing waits to be redrawn. redraw={tool} exports what data.decisions=FILE marks redo, and "
            "data.corrections has not answered."
        )
    for replaces, own in sorted(grouped(requests, lambda each: bool(each.masks)).items()):
        folder = parent / (tool if replaces else f"{tool}_new")
        _send(own, drafts, tool, settings, folder)
        log.info("%d outlines to draw are in %s.", len(own), folder)
        log.info("%s", _STEPS[tool].format(folder=shlex.quote(str(folder.absolute()))))
        log.info("Give them %s as data.corrections=PATH.", "back" if replaces else "to the command export")
    return folder


def _send(
    requests: Sequence[Request], drafts: Drafts, tool: Tool, settings: ReviewSettings, folder: Path
) -> None:
    """Write `images/`, the tool's files and the list into `folder`, and the real names beside it."""
    label, inputs, names = next(iter(settings.data.label), "lesion"), paths_in(settings), settings.names
    key_name = f"{folder.name}_{CODE_TABLE}"
    beside = Outputs(folder.parent, "review", [key_name], inputs, only_names=True)
    beside.check()
    # Label Studio goes on serving the images of an earlier round.
    outputs = Outputs(folder, "review", [LIST_NAME], inputs, only_names=tool == "label_studio")
    with outputs.writing() as staging:
        (staging / "images").mkdir()
        export = partial(_export, drafts=drafts, tool=tool, folder=staging, names=names)
        exported = list(on_all_cores(export, requests, "Exporting"))
        if tool == "label_studio":
            _write_label_studio(exported, label, staging)
        if tool == "cvat":
            _write_cvat(exported, label, staging)
        table = pd.DataFrame(map(_listed, exported))
        write_csv(table if names else table.drop(columns=["of_image", "replaces"]), staging / LIST_NAME)
    with beside.writing() as staging:
        write_csv(table, staging / key_name)


def _listed(each: _Exported) -> dict[str, object]:
    return {
        "file": each.file_name,
        "of_image": each.request.image.image_id,
        "replaces": " ".join(mask.name for mask in each.request.masks),
        "note": each.request.decision.note,
        "reviewer": each.request.decision.reviewer,
        "format_version": FORMAT_VERSION,
    }


def _export(request: Request, drafts: Drafts, tool: Tool, folder: Path, names: bool) -> _Exported:
    """Write the image, and for a paint program its outline: that of its masks, or else its draft."""
    image, geometry = request.image, read_geometry(request.image.path)
    stem = request.tagged(shown_id(image, names))
    if request.masks:
        stored = outline_of(request.masks)
    elif path := drafts.paths.get(image.image_id):
        draft = read_aligned(path, geometry, drafts.orientation, drafts.squashed)
        stem += draft_tag(stored := draft.at(geometry.height, geometry.width))
    else:
        stored = np.zeros((geometry.height, geometry.width), bool)
        if names:  # under its image's name, it is ordinary data
            stem = image.image_id.replace("/", "_")
    file_name = _save_upright(image.path, folder / "images" / stem)
    outline = np.ascontiguousarray(to_displayed(stored, geometry.orientation))
    if tool == "png":
        (folder / "masks").mkdir(exist_ok=True)
        Image.fromarray(outline.astype(np.uint8) * 255).save(folder / "masks" / f"{stem}.png")
    left, top, columns, rows = box = cv2.boundingRect(outline.astype(np.uint8))
    encoded = outline[top : top + rows, left : left + columns] if tool == "cvat" else outline
    height, width = outline.shape
    return _Exported(request, file_name, width, height, list(box), _runs(encoded) if rows else [])


def _save_upright(path: str, target: Path) -> str:
    """Save the image anew, upright and without its tags, which may name the patient. Returns its name."""
    picture = read_image(path)
    with opened(path) as file:
        target = target.with_name(target.name + (".jpg" if file.format in ("JPEG", "MPO") else ".png"))
        profile = file.info.get("icc_profile") if file.mode == "RGB" else None
    upright = Image.fromarray(to_displayed(picture.pixels, picture.geometry.orientation))
    upright.save(target, quality=95, subsampling=0, icc_profile=profile)
    return target.name


def _runs(mask: Mask) -> list[int]:
    starts = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return np.diff([0, *starts, mask.size]).tolist()


def _write_label_studio(exported: Sequence[_Exported], label: str, folder: Path) -> None:
    """The outline is a prediction, which counts only once somebody submits it."""
    view = Element("View")
    SubElement(view, "Text", name="note", value="$note")
    tools = SubElement(view, "View", style="display: flex; align-items: center; gap: 1em")
    for tag, name in (("BrushLabels", "brush"), ("PolygonLabels", "polygon")):
        SubElement(tools, "Header", value=name.capitalize(), size="5", style="margin: 0")
        SubElement(SubElement(tools, tag, name=name, toName="image"), "Label", value=label, background=_COLOR)
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    indent(view)
    (folder / "config.xml").write_text(tostring(view, "unicode") + "\n", encoding="utf-8")

    def task(each: _Exported) -> dict[str, object]:
        region = {
            "id": "outline",
            "type": "brushlabels",
            "from_name": "brush",
            "to_name": "image",
            "original_width": each.width,
            "original_height": each.height,
            "image_rotation": 0,
            "value": {"format": "rle", "rle": _brush(each.runs), "brushlabels": [label]},
        }
        address, note = f"/data/local-files/?d=images/{quote(each.file_name)}", each.request.decision.note
        return {
            "data": {"image": address, "note": note or "Outline the lesion."},
            "predictions": [{"model_version": "present outline", "result": [region]}] if each.runs else [],
        }

    (folder / "tasks.json").write_text(json.dumps([task(each) for each in exported]), encoding="utf-8")


def _brush(runs: Sequence[int]) -> list[int]:
    """The RGBA bytes of a canvas in the format `rle-pack`, which `regions` reads."""
    longest = 1 << _LENGTH_BITS[-1]
    bits = [f"{4 * sum(runs):032b}{8 - 1:05b}", *(f"{size - 1:04b}" for size in _LENGTH_BITS)]
    for number, run in enumerate(runs):
        for start in range(0, 4 * run, longest):
            length = min(longest, 4 * run - start)
            bits.append(f"1{len(_LENGTH_BITS) - 1:02b}{length - 1:016b}{255 * (number % 2):08b}")
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) == ord("1")).tolist()


def _write_cvat(exported: Sequence[_Exported], label: str, folder: Path) -> None:
    """In the format "CVAT for images 1.1". `labels.json` is for the task's raw label editor."""
    note = {"name": "note", "mutable": False, "input_type": "text", "default_value": "", "values": [""]}
    labels = [{"name": label, "color": _COLOR, "type": "any", "attributes": [note]}]
    (folder / "labels.json").write_text(json.dumps(labels, indent=2) + "\n", encoding="utf-8")
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    declared = root
    for tag in ("meta", "task", "labels", "label"):
        declared = SubElement(declared, tag)
    SubElement(declared, "name").text = label
    attribute = SubElement(SubElement(declared, "attributes"), "attribute")
    for key in ("name", "input_type"):
        SubElement(attribute, key).text = str(note[key])
    # CVAT sorts a task's files by name.
    for number, each in enumerate(sorted(exported, key=lambda each: each.file_name)):
        size = {"width": str(each.width), "height": str(each.height)}
        image = SubElement(root, "image", size, id=str(number), name=each.file_name)
        if each.runs:
            box = dict(zip(("left", "top", "width", "height"), map(str, each.box), strict=True))
            shape = {"label": label, "source": "file", "occluded": "0", "z_order": "0"}
            mask = SubElement(image, "mask", shape | box, rle=", ".join(map(str, each.runs)))
            printable = (sign if sign.isprintable() else " " for sign in each.request.decision.note)
            SubElement(mask, "attribute", name="note").text = "".join(printable)
    indent(root)
    ElementTree(root).write(folder / "annotations.xml", encoding="utf-8", xml_declaration=True)
