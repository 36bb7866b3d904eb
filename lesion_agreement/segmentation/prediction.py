"""From image files to written masks, an image per core."""

import io
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lesion_agreement.data.orientation import Geometry, to_displayed
from lesion_agreement.data.pixels import read_image
from lesion_agreement.data.prediction_folder import PredictionFolder
from lesion_agreement.data.problems import Problem
from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.shape import longest_diameter
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines
from lesion_agreement.reports.tables import escape_cell
from lesion_agreement.segmentation.export import export_onnx
from lesion_agreement.segmentation.inference import Predictor, load_predictor, probability_map
from lesion_agreement.training.packing import packed_for_cpu
from lesion_agreement.training.prediction import for_each_image, model_identity, report_unreadable
from lesion_agreement.training.prediction_settings import PredictSettings

log = logging.getLogger(__name__)

_OF_THE_MASK = ("flips", "fill_holes", "largest_component")
_EXTRAS = ("probabilities", "overlays", "measurements")
KEYS = (*_OF_THE_MASK, *_EXTRAS, "onnx")

_MASK = "{}_segmentation.png"
_PROBABILITY = "probabilities/{}_probability.png"
_OVERLAY = "overlays/{}_overlay.jpg"
_MEASUREMENTS = "measurements.csv"
_OVERLAY_SIDE = 768


class Lesion(NamedTuple):
    """A row of `measurements.csv`."""

    image_id: str
    width: int
    height: int
    area_px: int
    longest_diameter_px: float | None  # None unless the table was asked for


class Outcome(NamedTuple):
    lesions: list[Lesion]
    failures: list[Problem]


def predict(settings: PredictSettings, images: Mapping[str, str], checkpoints: list[Path]) -> None:
    predictor = load_predictor(checkpoints, **settings.model_dump(include={*_OF_THE_MASK, "accelerator"}))
    if settings.onnx:
        log.info("Exporting to ONNX.")
        difference = export_onnx(predictor, settings.onnx)
        log.info("Wrote %s. In onnxruntime its probabilities differ by %.5f.", settings.onnx, difference)
    if not images:
        return
    folder = settings.output_folder()
    lesions, failures = write_predictions(
        predictor, images, folder, **settings.model_dump(include={*_EXTRAS})
    )
    log.info("Wrote %d masks to %s.", len(lesions), folder)
    if empty := [lesion.image_id for lesion in lesions if not lesion.area_px]:
        log.warning("No lesion was found in %d images: %s.", len(empty), some_of(empty))
    report_unreadable(failures, len(images))


def write_predictions(
    predictor: Predictor,
    images: Mapping[str, str],
    output_dir: Path,
    *,
    probabilities: bool = False,
    overlays: bool = False,
    measurements: bool = False,
) -> Outcome:
    """Write `<id>_segmentation.png` for each id and path of `images`. A bad file does not stop the rest."""
    model = model_identity(
        predictor.checkpoints,
        flips=len(predictor.ensemble.flips) > 1,
        fill_holes=predictor.fill_holes,
        largest_component=predictor.largest_component,
    )
    folder = PredictionFolder(output_dir, model, (_MASK, _PROBABILITY, _OVERLAY), (_MEASUREMENTS,))
    folder.make_room(images)
    if predictor.device == "cpu":
        predictor = replace(predictor, ensemble=packed_for_cpu(predictor.ensemble))

    def write(image_id: str) -> Lesion:
        logits, geometry = predictor.logits(images[image_id])
        mask = predictor.mask(logits, geometry)
        if overlays:
            folder.write(_OVERLAY.format(image_id), _overlay(images[image_id], mask, geometry))
        if probabilities:
            levels = cv2.convertScaleAbs(probability_map(logits, geometry), alpha=255)
            folder.write(_PROBABILITY.format(image_id), _png(levels, geometry.orientation))
        folder.write(_MASK.format(image_id), _png(mask.view(np.uint8) * np.uint8(255), geometry.orientation))
        diameter = round(longest_diameter(mask), 2) if measurements else None
        return Lesion(image_id, geometry.width, geometry.height, int(np.count_nonzero(mask)), diameter)

    lesions, failures = for_each_image(write, images)
    if measurements:
        table = pd.DataFrame(lesions, columns=Lesion._fields).map(escape_cell)
        folder.write(_MEASUREMENTS, table.to_csv(index=False).encode(errors="replace"))
    return Outcome(lesions, failures)


def _png(levels: NDArray, orientation: int) -> bytes:
    """Stored pixels, for the scorer, with the image's EXIF orientation, for viewers."""
    if orientation == 1:
        return cv2.imencode(".png", levels)[1].tobytes()  # three times as fast as Pillow
    tags, file = Image.Exif(), io.BytesIO()
    tags[ExifTags.Base.Orientation] = orientation
    Image.fromarray(levels).save(file, "PNG", exif=tags, compress_level=1)
    return file.getvalue()


def _overlay(path: str, mask: Mask, geometry: Geometry) -> bytes:
    """A JPEG of the outline on the image, as viewers show it."""
    scale = _OVERLAY_SIDE / max(mask.shape)
    size = max(1, round(geometry.width * scale)), max(1, round(geometry.height * scale))
    image = Image.fromarray(read_image(path, _OVERLAY_SIDE).pixels).resize(size)
    drawn, file = draw_outlines(np.asarray(image), [mask], OUTLINE_COLORS), io.BytesIO()
    Image.fromarray(to_displayed(drawn, geometry.orientation)).save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
