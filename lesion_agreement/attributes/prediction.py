"""From image files to the five masks of each, as the challenge takes them."""

import logging
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.attributes.inference import Detector
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import SuperpixelSource
from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.discovery.listing import match_key
from lesion_agreement.data.pixels.orientation import Geometry
from lesion_agreement.data.pixels.reading import opened, orientation_of
from lesion_agreement.data.prediction_folder import png_bytes, prediction_outputs
from lesion_agreement.data.settings import default_cache_dir
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.training.device import choose_device
from lesion_agreement.training.prediction import (
    for_each_image,
    model_identity,
    report_unreadable,
    seen_by_all,
    writing_predictions,
)
from lesion_agreement.training.prediction_settings import PredictSettings

log = logging.getLogger(__name__)

KEYS = ("replicas", "seed", "min_superpixels")

_MASKS = tuple(f"{{}}_attribute_{name}.png" for name in ATTRIBUTES)
_MAP = "{}_superpixels.png"


def predict(settings: PredictSettings, images: Mapping[str, str], checkpoints: list[Path]) -> pd.DataFrame:
    options = settings.model_dump(include={*KEYS})
    detector = Detector(checkpoints, choose_device(settings.accelerator), **options)
    if detector.never_predicted:
        log.warning(
            "No training image showed %s: these masks are empty.", ", ".join(detector.never_predicted)
        )
    outputs = prediction_outputs(
        settings.output_folder(), model_identity(checkpoints, **options), images, _MASKS
    )
    cache_dir = (settings.cache_dir or default_cache_dir()).expanduser()
    neighbours = _files_beside(images.values())

    def write(image_id: str) -> tuple[object, ...]:
        path = Path(images[image_id])
        with opened(path) as file:
            geometry = Geometry(*file.size, orientation_of(file))
        names = (match_key(_MAP.format(name)) for name in (image_id, path.stem))
        given = next(filter(None, map(neighbours[path.parent].get, names)), "")
        superpixels = SuperpixelSource(
            str(path), file_digest(str(path)), *file.size, file=given, asked=detector.superpixels
        ).load(cache_dir)
        found = detector(str(path), superpixels)
        for name, chosen in zip(_MASKS, found.T, strict=True):
            levels = chosen * np.uint8(255)
            contents = (
                png_bytes(levels[superpixels], geometry.orientation) if chosen.any() else _empty(geometry)
            )
            write_bytes(staging / name.format(image_id), contents)
        return image_id, *map(np.any, found.T)

    with writing_predictions(outputs, "attributes", seen_by_all(checkpoints), images) as staging:
        written, failures = for_each_image(write, images)
    log.info(
        "Wrote five masks for each of %d images to %s, with min_superpixels=%d.",
        *(len(written), outputs.folder, detector.min_superpixels),
    )
    report_unreadable(failures, len(images))
    return pd.DataFrame(written, columns=["image_id", *ATTRIBUTES])


def _files_beside(images: Iterable[str]) -> dict[Path, dict[str, str]]:
    """Each folder's files, by their names in any letter case."""
    folders = {Path(image).parent for image in images}
    return {folder: {match_key(file.name): str(file) for file in folder.glob("*")} for folder in folders}


@lru_cache(maxsize=64)
def _empty(geometry: Geometry) -> bytes:
    """Most masks are empty, and encoding a large one takes as long as any other."""
    return png_bytes(np.zeros((geometry.height, geometry.width), np.uint8), geometry.orientation)
