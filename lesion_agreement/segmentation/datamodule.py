"""Batches of cached images and conditioned masks. Nothing is decoded or conditioned inside an epoch."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset as TorchDataset

from lesion_agreement.augmentation.pipelines import Augmenter
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.targets import Target, Targets, Weighting, kappa_weights
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.own_parts import Part
from lesion_agreement.segmentation.settings import Augmentation
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.module import Batch
from lesion_agreement.training.probes.features import Features, FeatureSource
from lesion_agreement.training.steps import draw_batch, steps_per_pass


class SegmentationDataModule(BatchDataModule):
    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        *,
        augmentation: Augmentation | Part = "standard",
        conditioning: Conditioning = "none",
        target: Target = "random",
        weighting: Weighting = "none",
        batch_size: int = 8,
        seed: int = 0,
        steps_per_epoch: int | None = None,
        num_workers: int = 0,
        features: FeatureSource | None = None,
        epoch_images: int | None = None,  # an epoch is as long as a pass over this many
        outlines: int = 1,
        styles: Sequence[int] = (),  # for each training mask, its place among the network's styles
    ) -> None:
        taught, checked = features.of_parts(training, validation) if features else (None, None)
        batches = TrainingBatches(
            training,
            conditioning,
            taught or augmentation,
            batch_size,
            seed,
            target,
            weighting,
            outlines,
            styles,
        )
        n_samples = epoch_images * batches.augment.n_views if epoch_images else batches.n_samples
        steps = steps_per_epoch or steps_per_pass(n_samples, batch_size)
        super().__init__(
            batches, ValidationBatches(validation, conditioning, batch_size, checked), steps, num_workers
        )


class TrainingBatches(TorchDataset[Batch]):
    """Item `step`: `image` uint8 [B, S, S, 3], `mask` uint8 [B, S, S] from `Targets`, any `weight` [B].

    Outlines and styles add `masks` uint8 [B, K, S, S] of annotators in random order, the first one's `style`,
    and for outlines the `n_masks` and `share` that show a lesion. A probe's `Features` take the
    augmentation's place. They add `features`, and shrink all pictures.
    """

    def __init__(
        self,
        data: Dataset,
        conditioning: Conditioning,
        augmentation: Augmentation | Part | Features,
        batch_size: int,
        seed: int,
        target: Target = "random",
        weighting: Weighting = "none",
        outlines: int = 1,
        styles: Sequence[int] = (),
    ) -> None:
        self.outlines, self.styles = outlines, np.array(styles)
        self.pixels, self.targets = data.pixels(), Targets(data, target, conditioning)
        self.weights = kappa_weights(data.kappas("none")) if weighting == "kappa" else None
        self.augment = augmentation if isinstance(augmentation, Features) else Augmenter(augmentation)
        self.batch_size, self.seed = batch_size, seed
        self.n_samples = len(data.images) * self.augment.n_views

    def __getitem__(self, step: int) -> Batch:
        samples, generator = draw_batch(self.seed, step, self.n_samples, self.batch_size)
        rows, views = np.divmod(samples, self.augment.n_views)
        drawn = self.targets.draw(rows, generator)
        if has_heads := self.outlines > 1 or len(self.styles):  # as further channels, which move alike
            chosen, facts = self._draw_for_heads(rows, generator)
            drawn = [
                np.dstack([one, *map(self.targets.levels, more)])
                for one, more in zip(drawn, chosen, strict=True)
            ]
        if isinstance(self.augment, Features):
            batch, masks = self.augment.batch(samples), tuple(map(self.augment.shrunk_mask, samples, drawn))
        else:
            self.augment.draw_from(generator)
            images, masks = zip(
                *map(self.augment, (self.pixels[row] for row in rows), drawn, views), strict=True
            )
            batch = {"image": torch.from_numpy(np.stack(images))}
        batch["mask"] = torch.from_numpy(np.stack(masks))
        if has_heads:
            planes = batch["mask"].permute(0, 3, 1, 2).contiguous()
            batch |= facts | {"mask": planes[:, 0], "masks": planes[:, 1:]}
        return batch if self.weights is None else batch | {"weight": torch.from_numpy(self.weights[rows])}

    def _draw_for_heads(self, rows: NDArray, generator: np.random.Generator) -> tuple[NDArray, Batch]:
        """[image, K] rows of masks, which repeat where an image has too few. Outlines take no empty ones."""
        masks = [generator.permutation(self.targets.masks_of(row)) for row in rows]
        facts: dict[str, NDArray] = {}
        if self.outlines > 1:
            marked = [own[[self.targets.masks[mask].any() for mask in own]] for own in masks]
            facts["n_masks"] = np.array([len(own) for own in marked])
            facts["share"] = (facts["n_masks"] / self.targets.n_masks[rows]).astype(np.float32)
            masks = [some if len(some) else own for some, own in zip(marked, masks, strict=True)]
        chosen = np.array([np.resize(own, self.outlines) for own in masks])
        if len(self.styles):
            facts["style"] = self.styles[chosen[:, 0]]
        return chosen, {name: torch.from_numpy(values) for name, values in facts.items()}


class Images:
    """Gives what `Features` gives a probe, to a network that takes the pixels alone."""

    def __init__(self, data: Dataset) -> None:
        self.pixels = data.pixels()

    def batch(self, rows: Iterable[int]) -> Batch:
        return {"image": torch.from_numpy(np.stack([self.pixels[row] for row in rows]))}


class ValidationBatches(TorchDataset[Batch]):
    """`image` uint8 [B, S, S, 3], `masks` bool [B, K, M, M] and `n_masks` [B]. The last mask fills up K."""

    def __init__(
        self, data: Dataset, conditioning: Conditioning, batch_size: int, features: Features | None = None
    ) -> None:
        self.inputs, self.masks = features or Images(data), data.conditioned(conditioning)
        self.first_mask, self.n_masks = data.images[["first_mask", "n_masks"]].to_numpy().T
        self.batches = np.split(np.arange(len(data.images)), range(batch_size, len(data.images), batch_size))

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        rows = self.batches[index]
        counts = self.n_masks[rows, None]
        masks = self.first_mask[rows, None] + np.minimum(np.arange(counts.max()), counts - 1)
        return self.inputs.batch(rows) | {
            "masks": torch.from_numpy(np.array([[self.masks[mask] for mask in own] for own in masks])),
            "n_masks": torch.from_numpy(self.n_masks[rows]),
        }
