"""The DataModule of every task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import cv2
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from lesion_agreement.training.device import Device
from lesion_agreement.training.module import Batch, TaskModule


@dataclass(frozen=True)
class Batches:
    """Data sets whose items are whole batches. Item n of `training` is step n's, whoever asks and when."""

    training: Dataset[Batch]
    validation: Dataset[Batch] | None  # has a length
    steps_per_pass: int


class StepSampler(Sampler[int]):
    """The step numbers of the epoch that the trainer has reached."""

    def __init__(self, steps_per_epoch: int, steps_done: Callable[[], int]) -> None:
        self.steps_per_epoch = steps_per_epoch
        self.steps_done = steps_done

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[int]:
        first = self.steps_done() // len(self) * len(self)
        return iter(range(first, first + len(self)))


class BatchModule(LightningDataModule):
    def __init__(self, batches: Batches, device: Device, steps_per_epoch: int | None = None) -> None:
        super().__init__()
        cv2.setNumThreads(0)  # on images this small its threads only contend with the network's
        self.batches, self.device = batches, device
        self.steps_per_epoch = steps_per_epoch or batches.steps_per_pass

    def train_dataloader(self) -> DataLoader[Batch]:
        return self.device.loader(self.batches.training, StepSampler(self.steps_per_epoch, self._steps_done))

    def val_dataloader(self) -> DataLoader[Batch] | list:
        return [] if self.batches.validation is None else self.device.loader(self.batches.validation)

    def _steps_done(self) -> int:
        if not self.trainer:
            return 0
        return len(cast(TaskModule, self.trainer.lightning_module).history) * self.steps_per_epoch
