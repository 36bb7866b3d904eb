"""Batches of views of cached images: `image` uint8 [B, S, S, 3] and `label` int64 [B]."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset as TorchDataset

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.diagnosis.balance import balance_classes
from lesion_agreement.diagnosis.settings import Augmentation, Balance
from lesion_agreement.diagnosis.views import Photograph, Views
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.module import Batch
from lesion_agreement.training.probes.features import Features, FeatureSource
from lesion_agreement.training.steps import draw_batch, steps_per_pass


class DiagnosisDataModule(BatchDataModule):
    """Of views with the side `size`. Its `balancing` goes to the module."""

    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        *,
        size: int,
        augmentation: Augmentation = "standard",
        balance: Balance = "mixed",
        rare_boost: float = 0.0,
        batch_size: int = 32,
        seed: int = 0,
        steps_per_epoch: int | None = None,
        num_workers: int = 0,
        features: FeatureSource | None = None,
    ) -> None:
        taught, checked = (LabelledPhotographs(part, training.classes) for part in (training, validation))
        self.balancing = balance_classes(taught.labels, len(training.classes), balance, rare_boost)
        views, plain = (
            features.of_parts(training, validation) if features else [Views(augmentation, size)] * 2
        )
        batches = TrainingBatches(taught, self.balancing.rows, views, batch_size, seed)
        steps = steps_per_epoch or steps_per_pass(len(taught), batch_size)
        super().__init__(batches, ValidationBatches(checked, plain, batch_size), steps, num_workers)


class LabelledPhotographs:
    def __init__(self, data: Dataset, classes: Sequence[str]) -> None:
        self.pixels = data.pixels()
        self.aspects = (data.images["width"] / data.images["height"]).tolist()
        self.labels = pd.Index(classes).get_indexer(data.images["label"])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> Photograph:
        return Photograph(self.pixels[row], self.aspects[row])

    def batch(self, rows: NDArray, views: list[NDArray] | Batch) -> Batch:
        inputs = views if isinstance(views, dict) else {"image": torch.from_numpy(np.stack(views))}
        return inputs | {"label": torch.from_numpy(self.labels[rows])}


class TrainingBatches(TorchDataset[Batch]):
    """Item `step` has random views of images drawn from `rows`."""

    def __init__(
        self,
        photographs: LabelledPhotographs,
        rows: NDArray,
        views: Views | Features,
        batch_size: int,
        seed: int,
    ) -> None:
        self.photographs, self.rows, self.views = photographs, rows, views
        self.batch_size, self.seed = batch_size, seed

    def __getitem__(self, step: int) -> Batch:
        samples, generator = draw_batch(self.seed, step, len(self.rows), self.batch_size)
        rows = self.rows[samples]
        if isinstance(self.views, Features):
            return self.photographs.batch(rows, self.views.batch(self.views.draw(rows, generator)))
        views = [self.views.random(self.photographs[row], generator) for row in rows]
        return self.photographs.batch(rows, views)


class ValidationBatches(TorchDataset[Batch]):
    """Each image's first test replica, the same in every epoch."""

    def __init__(self, photographs: LabelledPhotographs, views: Views | Features, batch_size: int) -> None:
        self.photographs, self.views, self.batch_size = photographs, views, batch_size

    def __len__(self) -> int:
        return steps_per_pass(len(self.photographs), self.batch_size)

    def __getitem__(self, index: int) -> Batch:
        rows = np.arange(len(self.photographs))[index * self.batch_size :][: self.batch_size]
        if isinstance(self.views, Features):
            return self.photographs.batch(rows, self.views.batch(rows))
        views = [self.views.replica(self.photographs[row], 0) for row in rows.tolist()]
        return self.photographs.batch(rows, views)
