"""Batches of cached images and conditioned masks. Nothing is decoded or conditioned inside an epoch."""

import cv2
import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader
from torch.utils.data import Dataset as TorchDataset

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.segmentation.augmentation import Augmenter
from lesion_agreement.segmentation.settings import Augmentation
from lesion_agreement.training.device import Device
from lesion_agreement.training.steps import StepSampler, draw_batch, steps_per_pass

Batch = dict[str, Tensor]


class TrainingBatches(TorchDataset[Batch]):
    """Item `step`: `image` uint8 [B, S, S, 3], and `mask` uint8 [B, S, S] from a random annotator of each."""

    def __init__(
        self,
        data: Dataset,
        conditioning: Conditioning,
        augmentation: Augmentation,
        batch_size: int,
        seed: int,
    ) -> None:
        self.pixels, self.masks = data.pixels(), data.conditioned(conditioning, data.size)
        self.first_mask, self.n_masks = data.images[["first_mask", "n_masks"]].to_numpy().T
        self.augment = Augmenter(augmentation)
        self.batch_size, self.seed = batch_size, seed
        self.n_samples = len(data.images) * self.augment.n_views

    def __getitem__(self, step: int) -> Batch:
        samples, generator = draw_batch(self.seed, step, self.n_samples, self.batch_size)
        rows, views = np.divmod(samples, self.augment.n_views)
        drawn = self.first_mask[rows] + generator.integers(self.n_masks[rows])
        self.augment.draw_from(generator)
        pairs = [
            self.augment(self.pixels[row], self.masks[mask].view(np.uint8), view)
            for row, mask, view in zip(rows, drawn, views, strict=True)
        ]
        images, masks = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*pairs, strict=True))
        return {"image": images, "mask": masks}


class ValidationBatches(TorchDataset[Batch]):
    """`image` uint8 [B, S, S, 3] and `masks` bool [B, K, M, M]. Images with fewer masks repeat their last."""

    def __init__(self, data: Dataset, conditioning: Conditioning, batch_size: int) -> None:
        self.pixels, self.masks = data.pixels(), data.conditioned(conditioning)
        self.first_mask, self.n_masks = data.images[["first_mask", "n_masks"]].to_numpy().T
        self.batches = np.split(np.arange(len(data.images)), range(batch_size, len(data.images), batch_size))

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        rows = self.batches[index]
        counts = self.n_masks[rows, None]
        masks = self.first_mask[rows, None] + np.minimum(np.arange(counts.max()), counts - 1)
        return {
            "image": torch.from_numpy(np.stack([self.pixels[row] for row in rows])),
            "masks": torch.from_numpy(np.array([[self.masks[mask] for mask in own] for own in masks])),
        }


class SegmentationDataModule(LightningDataModule):
    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        *,
        conditioning: Conditioning,
        augmentation: Augmentation,
        batch_size: int,
        seed: int,
        device: Device,
        steps_per_epoch: int | None = None,
    ) -> None:
        super().__init__()
        cv2.setNumThreads(0)  # on images this small its threads only contend with the network's
        self.training = TrainingBatches(training, conditioning, augmentation, batch_size, seed)
        self.validation = ValidationBatches(validation, conditioning, batch_size)
        self.device = device
        self.steps_per_epoch = steps_per_epoch or steps_per_pass(self.training.n_samples, batch_size)

    def train_dataloader(self) -> DataLoader[Batch]:
        sampler = StepSampler(self.steps_per_epoch, self._steps_done)
        return self.device.loader(self.training, sampler)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.device.loader(self.validation)

    def _steps_done(self) -> int:
        return self.trainer.global_step if self.trainer else 0
