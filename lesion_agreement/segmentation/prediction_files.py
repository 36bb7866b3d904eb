"""The files that `predict` writes for segmentation."""

import io
import logging
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.data.pixels.orientation import Geometry, to_displayed
from lesion_agreement.data.pixels.reading import read_image
from lesion_agreement.data.prediction_folder import png_bytes
from lesion_agreement.errors import some_of
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines

log = logging.getLogger(__name__)

_MASK = "{}_segmentation.png"
_PROBABILITY = "probabilities/{}_probability.png"
_OVERLAY = "overlays/{}_overlay.jpg"
_MEASUREMENTS, _DOUBT = "measurements.csv", "doubt.csv"
PER_IMAGE, TABLES = (_MASK, _PROBABILITY, _OVERLAY), (_MEASUREMENTS, _DOUBT)
_OVERLAY_SIDE = 768


class Lesion(NamedTuple):
    """What the tables say of one mask."""

    image_id: str
    width: int
    height: int
    area_px: int
    longest_diameter_px: float | None  # None unless the table was asked for
    doubt: float | None  # None without votes to compare


def write_pictures(
    folder: Path,
    image_id: str,
    mask: Mask,
    geometry: Geometry,
    probability: NDArray | None,
    overlay_on: str | None,
) -> None:
    if overlay_on:
        write_bytes(folder / _OVERLAY.format(image_id), _overlay(overlay_on, mask, geometry))
    if probability is not None:
        levels = cv2.convertScaleAbs(probability, alpha=255)
        write_bytes(folder / _PROBABILITY.format(image_id), png_bytes(levels, geometry.orientation))
    levels = mask.view(np.uint8) * np.uint8(255)
    write_bytes(folder / _MASK.format(image_id), png_bytes(levels, geometry.orientation))


def write_tables(folder: Path, lesions: list[Lesion], measurements: bool, has_doubt: bool) -> pd.DataFrame:
    table = pd.DataFrame(lesions, columns=Lesion._fields)
    if measurements:
        write_csv(table.drop(columns="doubt"), folder / _MEASUREMENTS)
    if has_doubt:
        ranked = table.sort_values("doubt", ascending=False, kind="stable").assign(rank=table.index + 1)
        write_csv(ranked[["rank", "image_id", "doubt"]].assign(format_version=1), folder / _DOUBT)
        log.info("%s ranks the masks by how likely they are to be wrong.", _DOUBT)
    else:
        log.info("With flips=true or several checkpoints, %s ranks the masks for checking.", _DOUBT)
    if empty := [lesion.image_id for lesion in lesions if not lesion.area_px]:
        log.warning("No lesion was found in %d images: %s.", len(empty), some_of(empty))
    return table


def _overlay(path: str, mask: Mask, geometry: Geometry) -> bytes:
    """A JPEG of the outline on the image, as viewers show it."""
    scale = _OVERLAY_SIDE / max(mask.shape)
    size = max(1, round(geometry.width * scale)), max(1, round(geometry.height * scale))
    image = Image.fromarray(read_image(path, _OVERLAY_SIDE).pixels).resize(size)
    drawn, file = draw_outlines(np.asarray(image), [mask], OUTLINE_COLORS), io.BytesIO()
    Image.fromarray(to_displayed(drawn, geometry.orientation)).save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
