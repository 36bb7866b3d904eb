"""From image files to written masks, an image per core."""

import io
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from lesion_agreement.data.pixels.orientation import Geometry, to_displayed
from lesion_agreement.data.pixels.reading import read_image
from lesion_agreement.data.prediction_folder import png_bytes, prediction_outputs
from lesion_agreement.data.problems import Problem
from lesion_agreement.data.splits.duplicates import Hashes
from lesion_agreement.errors import some_of
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.shape import longest_diameter
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines
from lesion_agreement.segmentation.export import export_onnx, onnx_outputs
from lesion_agreement.segmentation.inference import (
    Predictor,
    doubt,
    load_predictor,
    mean_logits,
    probability_map,
)
from lesion_agreement.training.prediction import (
    for_each_image,
    model_identity,
    report_unreadable,
    seen_by_all,
    writing_predictions,
)
from lesion_agreement.training.prediction_settings import PredictSettings

log = logging.getLogger(__name__)

_OF_THE_MASK = ("flips", "fill_holes", "largest_component")
_EXTRAS = ("probabilities", "overlays", "measurements")
KEYS = (*_OF_THE_MASK, *_EXTRAS, "onnx", "allow_import")

_MASK = "{}_segmentation.png"
_PROBABILITY = "probabilities/{}_probability.png"
_OVERLAY = "overlays/{}_overlay.jpg"
_MEASUREMENTS, _DOUBT = "measurements.csv", "doubt.csv"
_OVERLAY_SIDE = 768


class Lesion(NamedTuple):
    """What the tables say of one mask."""

    image_id: str
    width: int
    height: int
    area_px: int
    longest_diameter_px: float | None  # None unless the table was asked for
    doubt: float | None  # None without votes to compare


class Outcome(NamedTuple):
    lesions: list[Lesion]
    failures: list[Problem]


def predict(settings: PredictSettings, images: Mapping[str, str], checkpoints: list[Path]) -> pd.DataFrame:
    predictor = load_predictor(
        checkpoints, **settings.model_dump(include={*_OF_THE_MASK, "accelerator", "allow_import"})
    )
    if settings.onnx:
        onnx_outputs(predictor, settings.onnx)  # a stop must come before the masks are written
    lesions, failures = _predict_masks(predictor, settings, images) if images else ([], [])
    if settings.onnx:
        log.info("Exporting to ONNX.")
        difference = export_onnx(predictor, settings.onnx)
        log.info("Wrote %s. In onnxruntime its probabilities differ by %.5f.", settings.onnx, difference)
    report_unreadable(failures, len(images))
    return pd.DataFrame(lesions, columns=Lesion._fields)


def _predict_masks(predictor: Predictor, settings: PredictSettings, images: Mapping[str, str]) -> Outcome:
    folder = settings.output_folder()
    lesions, failures = write_predictions(
        predictor, images, folder, **settings.model_dump(include={*_EXTRAS})
    )
    log.info("Wrote %d masks to %s.", len(lesions), folder)
    if predictor.ensemble.n_votes > 1:
        log.info("%s ranks them by how likely they are to be wrong.", folder / _DOUBT)
    else:
        log.info("With flips=true or several checkpoints, %s ranks them for checking.", _DOUBT)
    if empty := [lesion.image_id for lesion in lesions if not lesion.area_px]:
        log.warning("No lesion was found in %d images: %s.", len(empty), some_of(empty))
    return Outcome(lesions, failures)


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
    outputs = prediction_outputs(
        output_dir, model, images, (_MASK, _PROBABILITY, _OVERLAY), (_MEASUREMENTS, _DOUBT)
    )

    hashes: dict[str, Hashes] = {}

    def write(image_id: str) -> Lesion:
        votes, geometry = predictor.votes(images[image_id], hashes)
        logits = mean_logits(votes).numpy()
        mask = predictor.mask(logits, geometry)
        if overlays:
            write_bytes(staging / _OVERLAY.format(image_id), _overlay(images[image_id], mask, geometry))
        if probabilities:
            levels = cv2.convertScaleAbs(probability_map(logits, geometry), alpha=255)
            write_bytes(staging / _PROBABILITY.format(image_id), png_bytes(levels, geometry.orientation))
        write_bytes(
            staging / _MASK.format(image_id),
            png_bytes(mask.view(np.uint8) * np.uint8(255), geometry.orientation),
        )
        diameter = round(longest_diameter(mask), 2) if measurements else None
        area, doubted = int(np.count_nonzero(mask)), round(doubt(votes), 5) if len(votes) > 1 else None
        return Lesion(image_id, geometry.width, geometry.height, area, diameter, doubted)

    with writing_predictions(
        outputs, "segmentation", seen_by_all(predictor.checkpoints), images, hashes
    ) as staging:
        lesions, failures = for_each_image(write, images)
        table = pd.DataFrame(lesions, columns=Lesion._fields)
        if measurements:
            write_csv(table.drop(columns="doubt"), staging / _MEASUREMENTS)
        if predictor.ensemble.n_votes > 1:
            ranked = table.sort_values("doubt", ascending=False, kind="stable").assign(rank=table.index + 1)
            write_csv(ranked[["rank", "image_id", "doubt"]].assign(format_version=1), staging / _DOUBT)
    return Outcome(lesions, failures)


def _overlay(path: str, mask: Mask, geometry: Geometry) -> bytes:
    """A JPEG of the outline on the image, as viewers show it."""
    scale = _OVERLAY_SIDE / max(mask.shape)
    size = max(1, round(geometry.width * scale)), max(1, round(geometry.height * scale))
    image = Image.fromarray(read_image(path, _OVERLAY_SIDE).pixels).resize(size)
    drawn, file = draw_outlines(np.asarray(image), [mask], OUTLINE_COLORS), io.BytesIO()
    Image.fromarray(to_displayed(drawn, geometry.orientation)).save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
