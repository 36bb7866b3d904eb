"""From image files to the five masks of each, as the challenge takes them."""

import logging
import statistics
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lesion_agreement.attributes.decisions import Chosen, choose, recentred
from lesion_agreement.attributes.networks import make_network
from lesion_agreement.augmentation.views import draw_replicas
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import Superpixels, SuperpixelSource, compute_superpixels
from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.prediction_folder import png_bytes
from lesion_agreement.data.settings import default_cache_dir
from lesion_agreement.data.splits.duplicates import Hashes
from lesion_agreement.inference.predictor import ImageOrPath, Predictor, Written, for_each_image
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.ingest.listing import match_key
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.reading import read_geometry, read_image
from lesion_agreement.training.batches import Batch, on_device
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.encoders import load_network

log = logging.getLogger(__name__)

_MASKS = tuple(f"{{}}_attribute_{name}.png" for name in ATTRIBUTES)
_MAP = "{}_superpixels.png"


class AttributePredictor(Predictor):
    """Gives the five masks, bool [H, W, 5], from the mean of the checkpoints' probabilities.

    By default each member has the replicas of its training, and `min_superpixels` is the median of theirs.
    """

    task = "attributes"
    keys = ("replicas", "seed", "min_superpixels")
    per_image = _MASKS

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings) -> None:
        super().__init__(checkpoints, settings)
        stored = [read_checkpoint(path)["description"] for path in checkpoints]
        self.networks = [load_network(path, make_network).to(self.device) for path in checkpoints]
        counts = [each["replicas"] if settings.replicas is None else settings.replicas for each in stored]
        self.replicas = [draw_replicas(count, settings.seed) for count in counts]
        self.thresholds = [each.get("thresholds") for each in stored]
        chosen = statistics.median_low(each["min_superpixels"] for each in stored)
        self.min_superpixels: int = chosen if settings.min_superpixels is None else settings.min_superpixels
        self.superpixels: int = max(each["superpixels"] for each in stored)
        # One image fills a GPU, and more would only take its memory.
        self._turn: AbstractContextManager = nullcontext() if self.device == "cpu" else threading.Lock()

    def __call__(self, image: ImageOrPath) -> NDArray[np.bool_]:
        superpixels = compute_superpixels(read_image(image).pixels, self.superpixels)
        return self.choose(image, superpixels)[superpixels]

    def choose(self, image: ImageOrPath, superpixels: Superpixels) -> Chosen:
        """The superpixels of each mask. It may be called from several threads."""
        return self.decide(network.read(image, superpixels) for network in self.networks)

    @torch.inference_mode()
    def decide(self, scenes: Iterable[Batch]) -> Chosen:
        """From what each network has read of one image."""
        members = []
        for network, replicas, scene in zip(self.networks, self.replicas, scenes, strict=True):
            with self._turn:
                probabilities = network.probabilities(on_device(scene, self.device), replicas)
                members.append(self.finite(probabilities.cpu().numpy()))
        return choose(list(map(recentred, members, self.thresholds)), self.min_superpixels)

    def write(self, images: Mapping[str, str], folder: Path, hashes: dict[str, Hashes]) -> Written:
        learnt = torch.stack([network.learnt for network in self.networks]).any(0).tolist()
        if unseen := [name for name, seen in zip(ATTRIBUTES, learnt, strict=True) if not seen]:
            log.warning("No training image showed %s: these masks are empty.", ", ".join(unseen))
        if self.min_superpixels:
            log.info("Predicting with min_superpixels=%d.", self.min_superpixels)
        cache_dir = (self.settings.cache_dir or default_cache_dir()).expanduser()
        neighbours = _files_beside(images.values())

        def write(image_id: str) -> tuple[object, ...]:
            path = Path(images[image_id])
            geometry = read_geometry(path)
            names = (match_key(_MAP.format(name)) for name in (image_id, path.stem))
            given = next(filter(None, map(neighbours[path.parent].get, names)), "")
            superpixels = SuperpixelSource(
                str(path), file_digest(str(path)), *geometry[:2], file=given, asked=self.superpixels
            ).load(cache_dir)
            found = self.choose(path, superpixels)
            for name, chosen in zip(_MASKS, found.T, strict=True):
                levels = chosen * np.uint8(255)
                contents = (
                    png_bytes(levels[superpixels], geometry.orientation) if chosen.any() else _empty(geometry)
                )
                write_bytes(folder / name.format(image_id), contents)
            return image_id, *map(np.any, found.T)

        written, failures = for_each_image(write, images)
        return pd.DataFrame(written, columns=["image_id", *ATTRIBUTES]), failures


def _files_beside(images: Iterable[str]) -> dict[Path, dict[str, str]]:
    """Each folder's files, by their names in any letter case."""
    folders = {Path(image).parent for image in images}
    return {folder: {match_key(file.name): str(file) for file in folder.glob("*")} for folder in folders}


@lru_cache(maxsize=64)
def _empty(geometry: Geometry) -> bytes:
    """Most masks are empty, and encoding a large one takes as long as any other."""
    return png_bytes(np.zeros((geometry.height, geometry.width), np.uint8), geometry.orientation)
