"""The base of every task's LightningDataModule."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.training.batches import Batch, in_batches
from lesion_agreement.training.device import leave_signals_to_parent
from lesion_agreement.training.probes.features import Features, FeatureSource
from lesion_agreement.training.steps import draw_batch, steps_per_pass


class StepSampler(Sampler[int]):
    """The numbers of one epoch's steps. Lightning calls `set_epoch`."""

    def __init__(self, steps_per_epoch: int) -> None:
        self.steps_per_epoch, self.epoch = steps_per_epoch, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.epoch * len(self), (self.epoch + 1) * len(self)))


class BatchDataModule(LightningDataModule):
    """A task says how samples become a batch. A step's batch depends only on the seed and the step."""

    def __init__(
        self,
        training: Dataset,
        validation: Dataset | None,
        *,
        batch_size: int = 8,
        seed: int = 0,
        steps_per_epoch: int | None = None,  # None makes an epoch as long as a pass over the images
        num_workers: int = 0,
        features: FeatureSource | None = None,  # for a probe
    ) -> None:
        super().__init__()
        self.batch_size, self.seed, self.steps_per_epoch = batch_size, seed, steps_per_epoch
        # A task may repeat samples in a pass, as for rare classes, without making the epochs longer.
        self.pass_samples: NDArray[np.intp] = np.arange(len(training.images))
        self.epoch_samples = len(training.images)
        self.validation_rows = in_batches(range(len(validation.images) if validation else 0), batch_size)
        self.training_features = self.validation_features = None
        if features and validation:
            self.training_features = Features(features.encoder, training, features.n_views)
            self.validation_features = Features(features.encoder, validation)
        # A probe's batches are only copied, and a spawned worker would be sent the encoder on its GPU.
        self.num_workers = 0 if features else num_workers

    def training_batch(self, samples: NDArray[np.int64], generator: np.random.Generator) -> Batch:
        """Make a batch of these samples, with every random choice drawn from `generator`."""
        raise NotImplementedError

    def validation_batch(self, rows: Sequence[int]) -> Batch:
        """Make a batch of these validation images, the same in every epoch."""
        raise NotImplementedError

    def batch_at(self, step: int) -> Batch:
        places, generator = draw_batch(self.seed, step, len(self.pass_samples), self.batch_size)
        return self.training_batch(self.pass_samples[places], generator)

    @cached_property
    def sampler(self) -> StepSampler:
        return StepSampler(self.steps_per_epoch or steps_per_pass(self.epoch_samples, self.batch_size))

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.batch_at, range(sys.maxsize), self.sampler)

    def val_dataloader(self) -> DataLoader | list:
        return self._loader(self.validation_batch, self.validation_rows) if self.validation_rows else []

    def state_dict(self) -> dict[str, Any]:
        """On resuming, Lightning starts the loader's workers before it calls `set_epoch`."""
        return {"next_epoch": self.sampler.epoch + 1}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.sampler.set_epoch(state_dict["next_epoch"])

    def teardown(self, stage: str) -> None:
        self.sampler.set_epoch(0)  # for the next trainer

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is sent the data, and not the trainer with its network."""
        return self.__dict__ | {"trainer": None}

    def _loader(self, make: Callable[..., Batch], items: Any, sampler: Sampler | None = None) -> DataLoader:
        """Each item stands for a whole batch, which a worker makes from it."""
        return DataLoader(
            items,
            collate_fn=make,
            batch_size=None,
            sampler=sampler,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            worker_init_fn=leave_signals_to_parent,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
            # Without its own generator a loader draws from the one that dropout uses.
            generator=torch.Generator(),
        )
