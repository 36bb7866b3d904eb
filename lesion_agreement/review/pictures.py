"""Each image of the queue as a JPEG, with its masks as outlines, both as a viewer shows them."""

import logging
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from contourpy import contour_generator
from PIL import Image

from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.codes import mask_codes
from lesion_agreement.errors import some_of
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.orientation import to_displayed
from lesion_agreement.pixels.reading import read_displayed, read_mask
from lesion_agreement.review.queue import Entry
from lesion_agreement.scoring.predictions.masks import read_aligned
from lesion_agreement.scoring.predictions.names import find_predictions

log = logging.getLogger(__name__)

_QUALITY, _QUALITY_IF_SMALL, _SMALL = 85, 92, 512  # a small picture is magnified, and its faults with it
_TOLERANCE = 0.9  # in half pixels; it evens out the steps of a slanted edge
_LONG_RING = 200  # points; in a shorter one each pixel counts, so its tolerance is less


class Predictions(NamedTuple):
    paths: Mapping[str, str]  # by image id
    digest: str
    orientation: str | None
    squashed: bool

    @classmethod
    def find(
        cls, folder: Path, dataset: Dataset, queue: Sequence[Entry], orientation: str | None, squashed: bool
    ) -> "Predictions":
        paths, problems = find_predictions(folder, dataset.manifest)
        queued = set(dataset.images["image_id"].iloc[[entry.image for entry in queue]])
        if lacking := [problem for problem in problems if problem.path in queued]:
            log.warning("%d images get no network's outline: %s", len(lacking), some_of(lacking, 3))
        digests, _ = file_digests(map(paths.__getitem__, queued & paths.keys()), dataset.cache_dir)
        return cls(paths, key_of(sorted(digests.values())), orientation, squashed)


def pictures(
    dataset: Dataset, queue: Sequence[Entry], predictions: Predictions | None, longest_side: int
) -> Iterator[dict[str, Any]]:
    """In the queue's order. The JPEG is made anew, so it has none of the file's tags."""
    images, spans, codes = dataset.images.to_dict("records"), dataset.mask_spans(), mask_codes(dataset)

    def picture(entry: Entry) -> dict[str, Any]:
        image = images[entry.image]
        pixels, geometry = read_displayed(image["path"], longest_side)
        jpeg = BytesIO()
        quality = _QUALITY if max(pixels.shape) > _SMALL else _QUALITY_IF_SMALL
        Image.fromarray(pixels).save(jpeg, "JPEG", quality=quality, optimize=True)

        def traced(mask: Mask) -> dict[str, Any]:
            return outline(mask, geometry.orientation, longest_side)

        network = None
        if predictions and (path := predictions.paths.get(image["image_id"])):
            prediction = read_aligned(path, geometry, predictions.orientation, predictions.squashed)
            network = traced(prediction.at(*prediction.values.shape))
        sources = dataset.mask_cache.sources
        return {
            "jpeg": b64encode(jpeg.getvalue()).decode(),
            "masks": {codes[row]: traced(read_mask(sources[row]).lesion) for row in spans[entry.image]},
            "network": network,
        }

    return on_all_cores(picture, queue, "Drawing the page")


def outline(mask: Mask, orientation: int, longest_side: int) -> dict[str, Any]:
    """The border between the mask's pixels, as an SVG path in a frame of `width` by `height` half pixels."""
    area = np.count_nonzero(mask) / mask.size
    scale = min(1, longest_side / max(mask.shape))
    height, width = (max(1, round(side * scale)) for side in mask.shape)
    shown = np.ascontiguousarray(to_displayed(resize_mask(mask, height, width), orientation), np.uint8)
    left, top, across, down = cv2.boundingRect(shown)
    rings = []
    for line in contour_generator(z=np.pad(shown[top : top + down, left : left + across], 1)).lines(0.5):
        points = np.rint(2 * (np.asarray(line)[:-1] + np.array([left, top])) - 1).astype(np.int32)
        corners = cv2.approxPolyDP(points, _TOLERANCE * min(1, len(points) / _LONG_RING), closed=True)[:, 0]
        steps = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())).replace(" -", "-")
        rings.append(f"M{corners[0, 0]} {corners[0, 1]}l{steps}z")
    return {
        "width": 2 * shown.shape[1],
        "height": 2 * shown.shape[0],
        "path": "".join(rings),
        "box": [2 * left, 2 * top, 2 * (left + across), 2 * (top + down)],
        "area": float(f"{area:.3g}"),
    }
