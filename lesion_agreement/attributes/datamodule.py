"""Training batches of whole images or of patches, and validation images one at a time."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset as TorchDataset

from lesion_agreement.attributes.networks import patch_scene, pooled_scene
from lesion_agreement.attributes.settings import TrainSettings
from lesion_agreement.attributes.tiles import TiledImage
from lesion_agreement.attributes.views import augment
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.masks import known_attributes, superpixel_tallies
from lesion_agreement.data.attributes.superpixels import superpixel_maps
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.training.module import Batch
from lesion_agreement.training.steps import draw_batch, steps_per_pass

_PAPER_STEPS = 750  # patches are drawn with replacement, so they have no natural epoch


class Truth:
    """A data set's attributes, by superpixel."""

    def __init__(self, data: Dataset, settings: TrainSettings) -> None:
        self.tallies = superpixel_tallies(data, settings.data.superpixels, settings.data.mask_orientation)
        self.known = known_attributes(data)

    def shares(self, row: int) -> NDArray[np.float32]:
        """[superpixel, 5]: the marked part."""
        tallies = self.tallies[row]
        return (tallies["marked"] / tallies["area"].clip(1)[:, None]).astype(np.float32)

    def classes(self, row: int) -> NDArray[np.bool_]:
        """[superpixel, 6]: the attributes that cover half of it or more, and last whether none does."""
        present = self.shares(row) >= 0.5
        return np.column_stack([present, ~present.any(axis=1) & (self.tallies[row]["area"] > 0)])

    def learnable(self) -> NDArray[np.bool_]:
        """[5]: the attributes of which there is an example."""
        return np.any([self.classes(row)[:, :-1].any(axis=0) for row in range(len(self.known))], axis=0)


class ImageBatches(TorchDataset[Batch]):
    """`image` [B, S, S, 3], `superpixels` [B, S, S], `share` [B, superpixel, 5] and `known` [B, 5]."""

    def __init__(self, data: Dataset, settings: TrainSettings, seed: int) -> None:
        self.truth, self.pixels = Truth(data, settings), data.pixels()
        self.maps = superpixel_maps(data, data.size, data.size, settings.data.superpixels)
        self.augments = settings.augmentation != "none"
        self.batch_size, self.seed = settings.data.batch_size, seed
        self.steps_per_pass = steps_per_pass(len(data.images), self.batch_size)

    def __getitem__(self, step: int) -> Batch:
        rows, generator = draw_batch(self.seed, step, len(self.pixels), self.batch_size)
        pairs = [[self.pixels[row], self.maps[row].view(np.int16)] for row in rows]
        images, maps = zip(*(augment(generator, *p) if self.augments else p for p in pairs), strict=True)
        shares = [self.truth.shares(row) for row in rows]
        return _stacked(image=images, superpixels=maps, share=shares, known=self.truth.known[rows])


class PatchBatches(TorchDataset[Batch]):
    """`image` [B, P, P, 3] and `allowed` [B, 6]. The classes that have examples take turns.

    A superpixel with two attributes is an example of each. One with none may have any that is unknown.
    """

    steps_per_pass = _PAPER_STEPS

    def __init__(self, data: Dataset, settings: TrainSettings, seed: int, side: int) -> None:
        self.truth, self.images, self.side = Truth(data, settings), tiled_images(data), side
        self.augments = settings.augmentation != "none"
        self.batch_size, self.seed = settings.data.batch_size, seed
        sizes = np.array([self.truth.classes(row).sum(axis=0) for row in range(len(self.images))])
        self.classes = np.flatnonzero(sizes.any(axis=0))
        self.chances = (sizes / sizes.sum(axis=0).clip(1)).T  # every superpixel of a class is as likely

    def __getitem__(self, step: int) -> Batch:
        generator = np.random.default_rng([self.seed, step])
        labels = self.classes[(step * self.batch_size + np.arange(self.batch_size)) % len(self.classes)]
        patches, allowed = [], np.eye(len(ATTRIBUTES) + 1, dtype=bool)[labels]
        for at, label in enumerate(labels):
            row = generator.choice(len(self.images), p=self.chances[label])
            number = generator.choice(np.flatnonzero(self.truth.classes(row)[:, label]))
            top, left = self.truth.tallies[row]["centre"][number]
            patch = self.images[row].patch(top, left, self.side)
            patches.append(augment(generator, patch)[0] if self.augments else patch)
            if label == len(ATTRIBUTES):
                allowed[at, :-1] = ~self.truth.known[row]
        return _stacked(image=patches, allowed=allowed)


class Scenes(TorchDataset[Batch]):
    """Item i is all that a network needs of validation image i."""

    def __init__(self, data: Dataset, settings: TrainSettings) -> None:
        self.truth, self.paths = Truth(data, settings), data.images["path"].tolist()
        self.patch_size = settings.model.patch_size
        if not self.patch_size:
            self.pixels = data.pixels()
            self.maps = superpixel_maps(data, data.size, data.size, settings.data.superpixels)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> Batch:
        if not self.patch_size:
            return pooled_scene(self.pixels[row], self.maps[row])
        tallies = self.truth.tallies[row]
        return patch_scene(self.paths[row], tallies["area"], tallies["centre"], self.patch_size)


def tiled_images(data: Dataset) -> list[TiledImage]:
    rows = data.images[["path", "digest", "width", "height"]].to_numpy().tolist()
    return [TiledImage._make([*row, data.mask_cache.cache_dir]) for row in rows]


def _stacked(**arrays: object) -> Batch:
    return {name: torch.from_numpy(np.array(values)) for name, values in arrays.items()}
