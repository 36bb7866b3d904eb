"""From image files to the five masks of each, as the challenge takes them."""

import logging
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lesion_agreement.attributes.decisions import Chosen, choose, expected_jaccard, recentred
from lesion_agreement.attributes.networks import PatchNetwork, make_network
from lesion_agreement.augmentation.views import draw_replicas
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import SuperpixelSource, compute_superpixels
from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.prediction_folder import png_bytes
from lesion_agreement.data.settings import default_cache_dir
from lesion_agreement.inference.predictor import Members, Photo, Predictor, Tables
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.inference.verdicts import Assessment, judged
from lesion_agreement.ingest.listing import match_key
from lesion_agreement.io.atomic import write_bytes
from lesion_agreement.pixels.orientation import Geometry
from lesion_agreement.pixels.reading import AnyImage
from lesion_agreement.training.batches import Batch, filled_up, on_device
from lesion_agreement.training.familiarity import noting

log = logging.getLogger(__name__)

_MASKS = tuple(f"{{}}_attribute_{name}.png" for name in ATTRIBUTES)
_MAP = "{}_superpixels.png"
_BATCH_ON_A_GPU = 4  # each image's map of superpixels waits at full size


@dataclass(frozen=True)
class AttributeAssessment(Assessment):
    """The `prediction` has the five masks, and `chosen` the superpixels of each."""

    chosen: Chosen = field(repr=False)


class AttributePredictor(Predictor):
    """Gives the five masks, bool [H, W, 5], from the mean of the checkpoints' probabilities.

    By default each member has the replicas of its training, and `min_superpixels` is the median of theirs.
    """

    task = "attributes"
    keys = ("replicas", "seed", "min_superpixels")
    per_image = _MASKS

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings, members: Members = ()) -> None:
        super().__init__(checkpoints, settings, members)
        stored = [member.description for member in self.members]
        self.networks = [self.watched(at, each.network(make_network)) for at, each in enumerate(self.members)]
        counts = [each["replicas"] if settings.replicas is None else settings.replicas for each in stored]
        self.replicas = [draw_replicas(count, settings.seed) for count in counts]
        self.thresholds = [each.get("thresholds") for each in stored]
        chosen = statistics.median_low(each["min_superpixels"] for each in stored)
        self.min_superpixels: int = chosen if settings.min_superpixels is None else settings.min_superpixels
        self.superpixels: int = max(each["superpixels"] for each in stored)
        self.sizes = [None, *{network.size for network in self.networks}]
        has_patches = any(isinstance(network, PatchNetwork) for network in self.networks)
        self._sees_plain_image = not (has_patches or any(counts))
        if self.device != "cpu" and not has_patches:
            self.batch_size = _BATCH_ON_A_GPU
        self._files_in = lru_cache(_files_in)

    def read(self, image: AnyImage, image_id: str = "") -> Photo:
        """In `predict`, a map of superpixels beside the image is taken, and any other is cached."""
        photo = super().read(image, image_id)
        if not image_id:
            return photo._replace(superpixels=compute_superpixels(photo.pixels[None], self.superpixels))
        path, cache_dir = Path(photo.path), (self.settings.cache_dir or default_cache_dir()).expanduser()
        names = (match_key(_MAP.format(name)) for name in (image_id, path.stem))
        given = next(filter(None, map(self._files_in(path.parent).get, names)), "")
        source = SuperpixelSource(
            photo.path, file_digest(photo.path), *photo.geometry[:2], file=given, asked=self.superpixels
        )
        return photo._replace(superpixels=source.load(cache_dir))

    def judge(self, photos: Sequence[Photo]) -> Iterator[AttributeAssessment]:
        batch = filled_up(photos, self.batch_size)
        scenes = [
            [network.read(each.pixels, each.superpixels) for each in batch] for network in self.networks
        ]
        with noting() as noted, torch.inference_mode():
            if not self._sees_plain_image:  # which is what the networks are familiar with
                for network in self.networks:
                    network(self.stacked(batch, network.size))
            with nullcontext() if self._sees_plain_image else noting():
                decided = self.decide(scenes)
        scores = self.unfamiliarity(self.networks, noted, self.stacked(batch))
        for photo, (chosen, confidence), score in zip(photos, decided, scores.tolist(), strict=False):
            flaws = self.if_unsure("The masks are probably poor.", confidence)
            masks = None if photo.image_id else chosen[photo.superpixels]  # `write` makes those it needs
            yield AttributeAssessment(*judged(confidence, score, flaws), masks, chosen)

    @torch.inference_mode()
    def decide(self, scenes: Sequence[Sequence[Batch]]) -> list[tuple[Chosen, float]]:
        """From what each network has read of a batch, give each image's superpixels and confidence."""
        members = []
        for network, replicas, own in zip(self.networks, self.replicas, scenes, strict=True):
            with self.turn:
                chances = network.probabilities([on_device(scene, self.device) for scene in own], replicas)
                members.append(self.finite(chances.cpu().numpy()))
        images = [list(map(recentred, own, self.thresholds)) for own in zip(*members, strict=True)]
        return [
            (chosen := choose(own, self.min_superpixels), expected_jaccard(own, chosen)) for own in images
        ]

    def write(self, folder: Path, photo: Photo, found: AttributeAssessment) -> list[bool]:
        numbers, geometry = photo.superpixels, photo.geometry
        for name, chosen in zip(_MASKS, found.chosen.T, strict=True):
            png = png_bytes(chosen[numbers], geometry.orientation) if chosen.any() else _empty(geometry)
            write_bytes(folder / name.format(photo.image_id), png)
        return [bool(chosen.any()) for chosen in found.chosen.T]

    def write_tables(self, folder: Path, rows: Mapping[str, list[bool]]) -> Tables:
        learnt = torch.stack([network.learnt for network in self.networks]).any(0).tolist()
        if unseen := [name for name, seen in zip(ATTRIBUTES, learnt, strict=True) if not seen]:
            log.warning("No training image showed %s: these masks are empty.", ", ".join(unseen))
        if self.min_superpixels:
            log.info("Predicted with min_superpixels=%d.", self.min_superpixels)
        found = [(image_id, *row) for image_id, row in rows.items()]
        return {"table": pd.DataFrame(found, columns=["image_id", *ATTRIBUTES])}


def _files_in(folder: Path) -> dict[str, str]:
    """The files by their names in any letter case."""
    return {match_key(file.name): str(file) for file in folder.glob("*")}


@lru_cache(maxsize=64)
def _empty(geometry: Geometry) -> bytes:
    """Most masks are empty, and encoding a large one takes as long as any other."""
    return png_bytes(np.zeros((geometry.height, geometry.width), np.uint8), geometry.orientation)
