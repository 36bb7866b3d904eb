"""Batches of views of cached images: `image` uint8 [B, S, S, 3] and `label` int64 [B]."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.diagnosis.balance import balance_classes
from lesion_agreement.diagnosis.settings import Augmentation, Balance
from lesion_agreement.diagnosis.views import Photographs, Views
from lesion_agreement.training.batches import Batch, stacked
from lesion_agreement.training.datamodule import BatchDataModule


class DiagnosisDataModule(BatchDataModule):
    """Its views have the side `size`, and its `balancing` goes to the module."""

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
        **batching: Any,
    ) -> None:
        super().__init__(training, validation, batch_size=batch_size, **batching)
        classes, self.views = pd.Index(training.classes), Views(augmentation, size)
        self.photographs, self.labels = Photographs(training), classes.get_indexer(training.images["label"])
        self.validation_photographs = Photographs(validation)
        self.validation_labels = classes.get_indexer(validation.images["label"])
        self.balancing = balance_classes(self.labels, len(classes), balance, rare_boost)
        self.pass_samples = self.balancing.rows

    def training_batch(self, rows: NDArray[np.int64], generator: np.random.Generator) -> Batch:
        if features := self.training_features:
            inputs = features.batch(features.draw(rows, generator))
        else:
            inputs = stacked(image=[self.views.random(self.photographs[row], generator) for row in rows])
        return inputs | stacked(label=self.labels[rows])

    def validation_batch(self, rows: NDArray[np.int64]) -> Batch:
        """Give each image's first test replica."""
        if features := self.validation_features:
            inputs = features.batch(rows)
        else:
            inputs = stacked(image=[self.views.replica(self.validation_photographs[row], 0) for row in rows])
        return inputs | stacked(label=self.validation_labels[rows])
