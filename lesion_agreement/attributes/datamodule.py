"""Training batches of whole images or of patches, and validation images one at a time."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.attributes.networks import patch_scene, pooled_scene
from lesion_agreement.attributes.settings import Augmentation
from lesion_agreement.attributes.tiles import TiledImage
from lesion_agreement.augmentation.warps import flip_and_turn, turn_and_zoom
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.masks import known_attributes, superpixel_maps, superpixel_tallies
from lesion_agreement.data.attributes.superpixels import ARCHIVE_COUNT
from lesion_agreement.data.cache.arrays import Rows
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError
from lesion_agreement.pixels.reading import read_image
from lesion_agreement.training.batches import Batch, in_batches, stacked
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.probes.features import Features

log = logging.getLogger(__name__)

_PAPER_STEPS = 750  # patches are drawn with replacement, so they have no natural epoch

Augment = Callable[..., Sequence[NDArray]]  # from a generator, an image and its maps, to the moved ones
_AUGMENTATIONS: dict[Augmentation, Augment] = {
    "none": lambda _, *arrays: arrays,
    "flips": flip_and_turn,
    "standard": turn_and_zoom,
}


class AttributeDataModule(BatchDataModule):
    """It gives whole images, or patches with the side `patch_size`. `truth` is the validation images'."""

    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        *,
        superpixels: int = ARCHIVE_COUNT,
        patch_size: int | None = None,
        augmentation: Augmentation = "standard",
        **batching: Any,
    ) -> None:
        super().__init__(training, validation, **batching)
        truth, self.truth = (Truth(part, superpixels) for part in (training, validation))
        self.learnable, self.rarity = truth.learnable(), truth.rarity()
        if not self.learnable.any():
            raise UserError(
                f"No attribute mask of the {len(training.images)} training images covers half of a "
                "superpixel, so there is nothing to learn. Add images, or raise data.superpixels."
            )
        if unseen := [name for name, seen in zip(ATTRIBUTES, self.learnable, strict=True) if not seen]:
            log.warning("  No training image shows %s, so these are never predicted.", ", ".join(unseen))
        self.training_truth, self.augment = truth, _AUGMENTATIONS[augmentation]
        self.scenes = Scenes(self.truth, patch_size, self.validation_features)
        self.validation_rows = in_batches(range(len(validation.images)), 1)
        self.patch_size = patch_size
        if patch_size:
            self.epoch_samples, self.tiled = _PAPER_STEPS * self.batch_size, tiled_images(training)
            sizes = np.array([truth.classes(row).sum(axis=0) for row in range(len(self.tiled))])
            self.classes = np.flatnonzero(sizes.any(axis=0))
            self.chances = (sizes / sizes.sum(axis=0).clip(1)).T  # every superpixel of a class is as likely
        else:
            self.pixels, self.maps = training.pixels(), truth.maps()

    def batch_at(self, step: int) -> Batch:
        """Of patches, give `image` [B, P, P, 3] and `allowed` [B, 6]. The classes with examples take turns.

        A superpixel with two attributes is an example of each. One with none may have any that is unknown.
        """
        if not self.patch_size:
            return super().batch_at(step)
        truth, generator = self.training_truth, np.random.default_rng([self.seed, step])
        labels = self.classes[(step * self.batch_size + np.arange(self.batch_size)) % len(self.classes)]
        patches, allowed = [], np.eye(len(ATTRIBUTES) + 1, dtype=bool)[labels]
        for at, label in enumerate(labels):
            row = generator.choice(len(self.tiled), p=self.chances[label])
            number = generator.choice(np.flatnonzero(truth.classes(row)[:, label]))
            top, left = truth.tallies[row]["centre"][number]
            patches.append(self.augment(generator, self.tiled[row].patch(top, left, self.patch_size))[0])
            if label == len(ATTRIBUTES):
                allowed[at, :-1] = ~truth.known[row]
        return stacked(image=patches, allowed=allowed)

    def training_batch(self, rows: NDArray[np.int64], generator: np.random.Generator) -> Batch:
        """Give `image` [B, S, S, 3], `superpixels` [B, S, S], `share` [B, superpixel, 5], `known` [B, 5]."""
        truth, maps = self.training_truth, [self.maps[row].view(np.int16) for row in rows]
        batch = stacked(share=[truth.shares(row) for row in rows], known=truth.known[rows])
        if features := self.training_features:
            samples = features.draw(rows, generator)
            shrunk = list(map(features.shrunk_map, samples, maps))
            return batch | features.batch(samples) | stacked(superpixels=shrunk)
        pairs = zip((self.pixels[row] for row in rows), maps, strict=True)
        images, moved = zip(*(self.augment(generator, *pair) for pair in pairs), strict=True)
        return batch | stacked(image=images, superpixels=moved)

    def validation_batch(self, rows: Sequence[int]) -> Batch:
        return self.scenes[rows[0]]


class Truth:
    """A data set's attributes, by superpixel."""

    def __init__(self, data: Dataset, superpixels: int) -> None:
        self.data, self.superpixels = data, superpixels
        self.tallies = superpixel_tallies(data, superpixels)
        self.known = known_attributes(data)

    def maps(self) -> Rows:
        """At the size of the cached images."""
        return superpixel_maps(self.data, self.data.size, self.data.size, self.superpixels)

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

    def rarity(self) -> NDArray[np.float64]:
        """[5]: the commonest attribute's area over each one's, in the images where it is known."""
        tallies = (self.tallies[row] for row in range(len(self.known)))
        areas = np.sum([each["marked"].sum(axis=0) / each["area"].sum() for each in tallies], axis=0)
        shares = areas / self.known.sum(axis=0).clip(1)
        return shares.max() / np.where(shares, shares, shares.max() or 1)


class Scenes:
    """Item i is all that a network needs of validation image i."""

    def __init__(self, truth: Truth, patch_size: int | None, features: Features | None = None) -> None:
        self.features = features
        self.truth, self.paths, self.patch_size = truth, truth.data.images["path"].tolist(), patch_size
        if not patch_size:
            self.pixels, self.maps = truth.data.pixels(), truth.maps()

    def __getitem__(self, row: int) -> Batch:
        if not self.patch_size:
            known = {"features": self.features.batch([row])["features"]} if self.features else {}
            return pooled_scene(self.pixels[row], self.maps[row]) | known
        pixels, tallies = read_image(self.paths[row]).pixels, self.truth.tallies[row]
        return patch_scene(pixels, tallies["area"], tallies["centre"], self.patch_size)


def tiled_images(data: Dataset) -> list[TiledImage]:
    rows = data.images[["path", "digest", "width", "height"]].to_numpy().tolist()
    return [TiledImage._make([*row, data.cache_dir]) for row in rows]
