"""The files that `predict` writes for segmentation."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.data.prediction_folder import OUTLINES, png_bytes
from lesion_agreement.inference.predictor import Photo, Tables
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.shape import Lesion, find_lesions
from lesion_agreement.pixels.orientation import to_displayed
from lesion_agreement.pixels.reading import read_image
from lesion_agreement.reports.outlines import OUTLINE_COLORS, draw_outlines

Masks = Sequence[Mask]
Row = dict[str, Any]  # of measurements.csv, with the image's `lesions` and `doubt`

_MASK = "{}_segmentation.png"
_PROBABILITY = "probabilities/{}_probability.png"
_OVERLAY = "overlays/{}_overlay.jpg"
_ENDS = "inner", "outer"
PER_IMAGE = _MASK, _PROBABILITY, _OVERLAY, *(f"{end}/{_MASK}" for end in _ENDS)  # and any outlines
_MEASUREMENTS, _LESIONS, _DOUBT = TABLES = "measurements.csv", "lesions.csv", "doubt.csv"
_COLUMNS = ["image_id", "width", "height", "area_px", "longest_diameter_px", "lesions", "doubt"]
_OVERLAY_SIDE = 768
_BAND_COLOR, _BAND_OPACITY = (30, 60, 255), 0.3


def write_masks(folder: Path, photo: Photo, mask: Mask, outlines: Masks, band: Masks) -> None:
    """`band` has the inner and the outer mask, or none."""
    masks = {f"{OUTLINES}/{{}}_{number}.png": each for number, each in enumerate(outlines)}
    masks |= {f"{end}/{_MASK}": each for end, each in zip(_ENDS, band, strict=False)}
    for name, each in (masks | {_MASK: mask}).items():
        write_bytes(folder / name.format(photo.image_id), png_bytes(each, photo.geometry.orientation))


def write_probability(folder: Path, photo: Photo, probability: NDArray) -> None:
    levels = cv2.convertScaleAbs(probability, alpha=255)
    write_bytes(folder / _PROBABILITY.format(photo.image_id), png_bytes(levels, photo.geometry.orientation))


def measured(photo: Photo, lesions: list[Lesion], band: Masks) -> Row:
    """The measures are the largest lesion's. The band gives each a range."""
    row: Row = {"image_id": photo.image_id, "width": photo.geometry.width, "height": photo.geometry.height}
    for end, found in zip(("", "_low", "_high"), (lesions, *map(find_lesions, band)), strict=False):
        row[f"area_px{end}"], row[f"longest_diameter_px{end}"] = found[0][:2] if found else (0, 0.0)
    return row | {"lesions": lesions}


def write_tables(folder: Path, rows: Sequence[Row], settings: PredictSettings) -> Tables:
    table = pd.DataFrame(rows, columns=list(rows[0]) if rows else _COLUMNS).drop(columns="lesions")
    lesions = pd.DataFrame(
        [(row["image_id"], at + 1, *one) for row in rows for at, one in enumerate(row["lesions"])],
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
    return {"table": table, "lesions": lesions}


def _with_millimetres(table: pd.DataFrame, mm_per_pixel: float) -> pd.DataFrame:
    areas = table.filter(like="area_px").rename(columns=lambda name: name.replace("_px", "_mm2"))
    lengths = table.filter(like="diameter_px").rename(columns=lambda name: name.replace("_px", "_mm"))
    return table.join([(areas * mm_per_pixel**2).round(4), (lengths * mm_per_pixel).round(4)])


def write_overlay(folder: Path, photo: Photo, mask: Mask, outlines: Masks, band: Masks) -> None:
    """Draw the outline, any band and any plausible outlines on the image as viewers show it."""
    geometry, scale, file = photo.geometry, _OVERLAY_SIDE / max(mask.shape), io.BytesIO()
    size = max(1, round(geometry.width * scale)), max(1, round(geometry.height * scale))
    image = np.asarray(Image.fromarray(read_image(photo.path, _OVERLAY_SIDE).pixels).resize(size))
    if band:
        inner, outer = band
        cover = cv2.resize((outer & ~inner).view(np.uint8) * np.uint8(255), size)[..., None] / 255
        image = np.rint(image + _BAND_OPACITY * cover * (np.array(_BAND_COLOR) - image)).astype(np.uint8)
    shown = draw_outlines(image, [mask], OUTLINE_COLORS)
    shown = draw_outlines(shown, outlines, OUTLINE_COLORS[1:2], thickness=2)
    Image.fromarray(to_displayed(shown, geometry.orientation)).save(file, "JPEG", quality=88, subsampling=0)
    write_bytes(folder / _OVERLAY.format(photo.image_id), file.getvalue())
