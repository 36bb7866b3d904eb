"""The base of every task's LightningDataModule."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from lesion_agreement.training.device import leave_signals_to_parent
from lesion_agreement.training.module import Batch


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
    """Of data sets whose items are whole batches. Item n of `training` is step n's, whoever asks and when."""

    def __init__(
        self,
        training: Dataset[Batch],
        validation: Dataset[Batch] | None,
        steps_per_epoch: int,
        num_workers: int,
    ) -> None:
        super().__init__()
        self.training, self.validation, self.num_workers = training, validation, num_workers
        self.sampler = StepSampler(steps_per_epoch)

    def train_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.training, self.sampler)

    def val_dataloader(self) -> DataLoader[Batch] | list:
        return [] if self.validation is None else self._loader(self.validation)

    def state_dict(self) -> dict[str, Any]:
        """On resuming, Lightning starts the loader's workers before it calls `set_epoch`."""
        return {"next_epoch": self.sampler.epoch + 1}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.sampler.set_epoch(state_dict["next_epoch"])

    def teardown(self, stage: str) -> None:
        self.sampler.set_epoch(0)  # for the next trainer

    def _loader(self, batches: Dataset[Batch], sampler: StepSampler | None = None) -> DataLoader[Batch]:
        return DataLoader(
            batches,
            batch_size=None,
            sampler=sampler,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            worker_init_fn=leave_signals_to_parent,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
            # Without its own generator a loader draws from the one that dropout uses.
            generator=torch.Generator(),
        )
