"""Trained networks as one function from an image to its mask."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lesion_agreement.augmentation.views import FLIPS
from lesion_agreement.data.pixels.orientation import Geometry
from lesion_agreement.data.pixels.reading import Picture, read_image
from lesion_agreement.data.splits.duplicates import Hashes, perceptual_hashes
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.inference.predictor import ImageOrPath, Predictor, Written, for_each_image
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.shape import longest_diameter
from lesion_agreement.segmentation import prediction_files as files
from lesion_agreement.segmentation.networks import Segmenter, at_size, load_network

__all__ = ["Ensemble", "LesionPredictor", "load_predictor"]

Logits = NDArray[np.float32]

_SURE = 1e-6  # keeps the logit of a mean probability finite


class Ensemble(nn.Module):
    """The mean probability of several networks and flips, as logits at the largest member's size."""

    def __init__(self, members: Sequence[Segmenter], flips: bool) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.member_sizes: list[int] = [member.description["size"] for member in members]
        self.sizes = sorted(set(self.member_sizes))
        self.flips = FLIPS if flips else FLIPS[:1]
        self.n_votes = len(members) * len(self.flips)

    def forward(self, images: Sequence[Tensor]) -> Tensor:
        """One image at each of `sizes`, uint8 [S, S, 3], to logits [S, S]."""
        return mean_logits(self.votes(images))

    def votes(self, images: Sequence[Tensor]) -> Tensor:
        """Logits [V, S, S]: each member's, for each flip in turn."""
        votes = []
        for member, size in zip(self.members, self.member_sizes, strict=True):
            image = images[self.sizes.index(size)][None]
            views = torch.cat([view.show(image) for view in self.flips])
            logits = at_size(member(views), self.sizes[-1])
            votes += [view.move(logits[at : at + 1])[0] for at, view in enumerate(self.flips)]
        return torch.stack(votes)


def mean_logits(votes: Tensor) -> Tensor:
    """Logits [V, S, S] to those of their mean probability, [S, S]."""
    return votes[0] if len(votes) == 1 else votes.sigmoid().mean(0).logit(_SURE)


def doubt(votes: Tensor) -> float:
    """How far logits [V, S, S] disagree: 1 - soft Jaccard of each pixel's lowest and highest probability.

    Every image shows a lesion, so finding none is as doubtful as can be, 1.
    """
    probabilities = votes.sigmoid()
    if not (probabilities.mean(0) > 0.5).any():
        return 1.0
    return 1 - float(probabilities.amin(0).sum() / probabilities.amax(0).sum())


class LesionPredictor(Predictor):
    """Gives a boolean mask [H, W], over a file's stored pixels whatever its EXIF orientation."""

    task = "segmentation"
    keys = ("flips", "fill_holes", "largest_component")
    further_keys = ("probabilities", "overlays", "measurements", "onnx", "allow_import")
    per_image, tables = files.PER_IMAGE, files.TABLES

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings) -> None:
        super().__init__(checkpoints, settings)
        members = [load_network(path, settings.allow_import) for path in checkpoints]
        self.ensemble = Ensemble(members, settings.flips).to(self.device).eval()

    def __call__(self, image: ImageOrPath) -> Mask:
        return self.mask(*self.logits(image))

    def probability(self, image: ImageOrPath) -> NDArray[np.float32]:
        """Each pixel's probability of being lesion, [H, W], before holes and components are tidied."""
        return probability_map(*self.logits(image))

    def logits(self, image: ImageOrPath) -> tuple[Logits, Geometry]:
        """The ensemble's output [S, S], and the size and orientation of the image."""
        votes, picture = self.votes(image)
        return mean_logits(votes).numpy(), picture.geometry

    @torch.inference_mode()
    def votes(self, image: ImageOrPath) -> tuple[Tensor, Picture]:
        """Logits [V, S, S] on the CPU, before members and flips are averaged."""
        read = [read_image(image, size) for size in self.ensemble.sizes]
        votes = self.ensemble.votes([torch.tensor(each.pixels, device=self.device) for each in read]).cpu()
        self.finite(votes.numpy())
        return votes, read[-1]

    def mask(self, logits: Logits, geometry: Geometry) -> Mask:
        """Upsample, cut at a probability of one half, and tidy."""
        mask = _positive_part(logits, geometry.height, geometry.width)
        mask = fill_holes(mask) if self.settings.fill_holes else mask
        return largest_component(mask) if self.settings.largest_component else mask

    def write(self, images: Mapping[str, str], folder: Path, hashes: dict[str, Hashes]) -> Written:
        def write(image_id: str) -> files.Lesion:
            votes, (_, thumbnail, geometry) = self.votes(path := images[image_id])
            hashes[path] = perceptual_hashes(thumbnail[None])
            logits = mean_logits(votes).numpy()
            mask = self.mask(logits, geometry)
            probability = probability_map(logits, geometry) if self.settings.probabilities else None
            files.write_pictures(
                folder, image_id, mask, geometry, probability, path if self.settings.overlays else None
            )
            diameter = round(longest_diameter(mask), 2) if self.settings.measurements else None
            doubted = round(doubt(votes), 5) if len(votes) > 1 else None
            return files.Lesion(image_id, *geometry[:2], int(np.count_nonzero(mask)), diameter, doubted)

        lesions, failures = for_each_image(write, images)
        has_doubt = self.ensemble.n_votes > 1
        return files.write_tables(folder, lesions, self.settings.measurements, has_doubt), failures


def probability_map(logits: Logits, geometry: Geometry) -> NDArray[np.float32]:
    """Logits [S, S] as probabilities at the image's size."""
    return torch.from_numpy(cv2.resize(logits, (geometry.width, geometry.height))).sigmoid_().numpy()


def _positive_part(logits: Logits, height: int, width: int) -> Mask:
    """Where the bilinear resize is above 0. Only between rows of opposite sign must it be worked out."""
    above = cv2.resize(logits, (width, len(logits)))
    below = np.concatenate([above[1:], above[-1:]])
    positions = ((np.arange(height) + 0.5) * len(logits) / height - 0.5).clip(0)
    sources = positions.astype(np.intp)
    mask = (above > 0)[sources]
    rows, columns = np.divmod(np.flatnonzero(((above > 0) != (below > 0))[sources]), width)
    start, end = above[sources[rows], columns], below[sources[rows], columns]
    mask[rows, columns] = start + (end - start) * (positions - sources)[rows] > 0
    return mask
