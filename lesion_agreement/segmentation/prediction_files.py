"""The files that `predict` writes for segmentation."""

import io
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.data.prediction_folder import OUTLINES, png_bytes
from lesion_agreement.errors import some_of
from lesion_agreement.inference.predictor import Photo, Tables
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.shape import Lesion, find_lesions
from lesion_agreement.pixels.orientation import Geometry, to_displayed
from lesion_agreement.pixels.reading import read_image
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines

log = logging.getLogger(__name__)

_MASK = "{}_segmentation.png"
_PROBABILITY = "probabilities/{}_probability.png"
_OVERLAY = "overlays/{}_overlay.jpg"
_ENDS = "inner", "outer"
PER_IMAGE = _MASK, _PROBABILITY, _OVERLAY, *(f"{end}/{_MASK}" for end in _ENDS)  # and any outlines
_MEASUREMENTS, _LESIONS, _DOUBT = TABLES = "measurements.csv", "lesions.csv", "doubt.csv"
_COLUMNS = ["image_id", "width", "height", "area_px", "longest_diameter_px", "doubt"]
_OVERLAY_SIDE = 768
_BAND_COLOR, _BAND_OPACITY = (30, 60, 255), 0.3


class Drawn(NamedTuple):
    """What was predicted for one image, all at the image's size."""

    mask: Mask
    outlines: Sequence[Mask]
    band: Sequence[Mask]  # inner and outer, or none
    probability: NDArray | None


class Measured(NamedTuple):
    row: dict[str, float | None]  # of measurements.csv, and the doubt
    lesions: list[Lesion]


def write_pictures(folder: Path, photo: Photo, drawn: Drawn, overlay: bool) -> None:
    image_id, geometry = photo.image_id, photo.geometry
    if overlay:
        write_bytes(folder / _OVERLAY.format(image_id), _overlay(photo.path, drawn, geometry))
    if drawn.probability is not None:
        levels = cv2.convertScaleAbs(drawn.probability, alpha=255)
        write_bytes(folder / _PROBABILITY.format(image_id), png_bytes(levels, geometry.orientation))
    masks = {f"{OUTLINES}/{{}}_{number}.png": mask for number, mask in enumerate(drawn.outlines)}
    masks |= {f"{end}/{_MASK}": mask for end, mask in zip(_ENDS, drawn.band, strict=False)}
    for name, mask in (masks | {_MASK: drawn.mask}).items():
        levels = mask.view(np.uint8) * np.uint8(255)
        write_bytes(folder / name.format(image_id), png_bytes(levels, geometry.orientation))


def measured(drawn: Drawn, lesions: list[Lesion], doubt: float | None) -> Measured:
    """The row is of the largest lesion. The band gives each of its measures a range."""
    row: dict[str, float | None] = {"width": drawn.mask.shape[1], "height": drawn.mask.shape[0]}
    for end, found in zip(("", "_low", "_high"), (lesions, *map(find_lesions, drawn.band)), strict=False):
        row[f"area_px{end}"], row[f"longest_diameter_px{end}"] = found[0][:2] if found else (0, 0.0)
    return Measured(row | {"doubt": doubt}, lesions)


def write_tables(folder: Path, images: Mapping[str, Measured], settings: PredictSettings) -> Tables:
    rows = [{"image_id": image_id, **each.row} for image_id, each in images.items()]
    table = pd.DataFrame(rows, columns=list(rows[0]) if rows else _COLUMNS)
    lesions = pd.DataFrame(
        [(name, at + 1, *one) for name, each in images.items() for at, one in enumerate(each.lesions)],
        columns=["image_id", "lesion", *Lesion._fields],
    )
    if scale := settings.mm_per_pixel:
        table, lesions = _with_millimetres(table, scale), _with_millimetres(lesions, scale)
    if settings.measurements or scale:
        write_csv(table.drop(columns="doubt").assign(format_version=2), folder / _MEASUREMENTS)
        write_csv(lesions.assign(format_version=1), folder / _LESIONS)
    if table["doubt"].notna().any():
        ranked = table.sort_values("doubt", ascending=False, kind="stable").assign(rank=table.index + 1)
        write_csv(ranked[["rank", "image_id", "doubt"]].assign(format_version=1), folder / _DOUBT)
        log.info("%s ranks the masks by how likely they are to be wrong.", _DOUBT)
    if empty := table["image_id"][table["area_px"] == 0].tolist():
        log.warning("No lesion was found in %d images: %s.", len(empty), some_of(empty))
    return {"table": table, "lesions": lesions}


def _with_millimetres(table: pd.DataFrame, mm_per_pixel: float) -> pd.DataFrame:
    areas = table.filter(like="area_px").rename(columns=lambda name: name.replace("_px", "_mm2"))
    lengths = table.filter(like="diameter_px").rename(columns=lambda name: name.replace("_px", "_mm"))
    return table.join([(areas * mm_per_pixel**2).round(4), (lengths * mm_per_pixel).round(4)])


def _overlay(path: str, drawn: Drawn, geometry: Geometry) -> bytes:
    """Draw the outline, any band and any plausible outlines on the image as viewers show it, as a JPEG."""
    scale = _OVERLAY_SIDE / max(drawn.mask.shape)
    size = max(1, round(geometry.width * scale)), max(1, round(geometry.height * scale))
    image = np.asarray(Image.fromarray(read_image(path, _OVERLAY_SIDE).pixels).resize(size))
    if drawn.band:
        inner, outer = drawn.band
        cover = cv2.resize((outer & ~inner).view(np.uint8) * np.uint8(255), size)[..., None] * (
            _BAND_OPACITY / 255
        )
        image = np.rint(image + cover * (np.array(_BAND_COLOR) - image)).astype(np.uint8)
    shown, file = draw_outlines(image, [drawn.mask], OUTLINE_COLORS), io.BytesIO()
    shown = draw_outlines(shown, drawn.outlines, OUTLINE_COLORS[1:2], thickness=2)
    Image.fromarray(to_displayed(shown, geometry.orientation)).save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
