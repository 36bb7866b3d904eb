"""Each image of the queue as a JPEG, with its masks as outlines, both as a viewer shows them."""

import logging
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.lookup import KnownImage
from lesion_agreement.data.decisions.outlines import trace
from lesion_agreement.errors import some_of
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import read_displayed, read_mask
from lesion_agreement.review.queue import Entry
from lesion_agreement.review.settings import ReviewSettings
from lesion_agreement.scoring.predictions.masks import read_aligned
from lesion_agreement.scoring.predictions.names import find_predictions

log = logging.getLogger(__name__)

_QUALITY, _QUALITY_IF_SMALL, _SMALL = 85, 92, 512  # a small picture is magnified, and its faults with it


class Drafts(NamedTuple):
    """A network's masks, which a reviewer may accept or mend."""

    paths: Mapping[str, str] = {}  # by image id
    orientation: str | None = None
    squashed: bool = False

    @classmethod
    def find(cls, folder: Path, dataset: Dataset, wanted: Collection[str], settings: ReviewSettings) -> Self:
        paths, problems = find_predictions(folder, dataset.manifest)
        if lacking := [problem for problem in problems if problem.path in wanted]:
            log.warning("%d images get no network's outline: %s", len(lacking), some_of(lacking, 3))
        return cls(paths, settings.prediction_orientation, settings.squashed)


def pictures(queue: Sequence[Entry], drafts: Drafts, longest_side: int) -> Iterator[dict[str, Any]]:
    """In the queue's order. The JPEG is made anew, so it has none of the file's tags."""

    def picture(image: KnownImage) -> dict[str, Any]:
        pixels, geometry = read_displayed(image.path, longest_side)
        jpeg = BytesIO()
        quality = _QUALITY if max(pixels.shape) > _SMALL else _QUALITY_IF_SMALL
        Image.fromarray(pixels).save(jpeg, "JPEG", quality=quality, optimize=True)
        draft, shown_as = None, (geometry.orientation, longest_side)
        if path := drafts.paths.get(image.image_id):
            prediction = read_aligned(path, geometry, drafts.orientation, drafts.squashed)
            draft = trace(prediction.at(*prediction.values.shape), *shown_as)
        masks = {mask.codes[0]: trace(read_mask(mask.source).lesion, *shown_as) for mask in image.masks}
        return {"jpeg": b64encode(jpeg.getvalue()).decode(), "masks": masks, "draft": draft}

    return on_all_cores(picture, [entry.image for entry in queue], "Drawing the page")
