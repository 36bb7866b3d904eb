"""From image files to written masks, an image per core."""

import io
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lesion_agreement.data.digests import file_digest
from lesion_agreement.data.orientation import Geometry, to_displayed
from lesion_agreement.data.parallel import on_all_cores
from lesion_agreement.data.pixels import read_image
from lesion_agreement.data.prediction_folder import TABLE, PredictionFolder, file_of
from lesion_agreement.data.problems import BadFile, Problem
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.shape import longest_diameter
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines
from lesion_agreement.reports.tables import escape_cell
from lesion_agreement.segmentation.inference import Predictor, probability_map
from lesion_agreement.training.packing import packed_for_cpu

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
    folder = PredictionFolder(output_dir, _identity(predictor))
    folder.make_room(images)
    if predictor.device == "cpu":
        predictor = replace(predictor, ensemble=packed_for_cpu(predictor.ensemble))

    def predict(image_id: str) -> Lesion | Problem:
        try:
            logits, geometry = predictor.logits(images[image_id])
            mask = predictor.mask(logits, geometry)
            if overlays:
                folder.write(file_of("overlay", image_id), _overlay(images[image_id], mask, geometry))
        except BadFile as error:
            return error.problem
        if probabilities:
            levels = cv2.convertScaleAbs(probability_map(logits, geometry), alpha=255)
            folder.write(file_of("probability", image_id), _png(levels, geometry.orientation))
        folder.write(
            file_of("mask", image_id), _png(mask.view(np.uint8) * np.uint8(255), geometry.orientation)
        )
        diameter = round(longest_diameter(mask), 2) if measurements else None
        return Lesion(image_id, geometry.width, geometry.height, int(np.count_nonzero(mask)), diameter)

    with _one_thread_an_image(), closing(on_all_cores(predict, list(images), "Predicting")) as work:
        results = list(work)
    lesions = [result for result in results if isinstance(result, Lesion)]
    if measurements:
        table = pd.DataFrame(lesions, columns=Lesion._fields).map(escape_cell)
        folder.write(TABLE, table.to_csv(index=False).encode(errors="replace"))
    return Outcome(lesions, [result for result in results if isinstance(result, Problem)])


def _identity(predictor: Predictor) -> str:
    options = {
        "flips": len(predictor.ensemble.flips) > 1,
        "fill_holes": predictor.fill_holes,
        "largest_component": predictor.largest_component,
    }
    digests = sorted(file_digest(str(checkpoint))[:12] for checkpoint in predictor.checkpoints)
    return " ".join([*digests, *(name for name, chosen in options.items() if chosen)])


@contextmanager
def _one_thread_an_image() -> Iterator[None]:
    """Every core has an image of its own, so the libraries' threads would only contend."""
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)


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
