"""Batches of views of cached images: `image` uint8 [B, S, S, 3] and `label` int64 [B]."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.diagnosis.settings import Augmentation, Balance
from lesion_agreement.diagnosis.views import Photographs, Views
from lesion_agreement.training.batches import Batch, stacked
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.steps import class_rarity, rows_of_a_pass

_SAMPLING_POWER = {"sampling": 1.0, "mixed": 0.5}


class Balancing(NamedTuple):
    """How rare classes get their say: by the draw of the images, by weights, or by offsets on logits."""

    rows: NDArray[np.intp]  # the images of one shuffled pass, some of them several times
    weights: NDArray[np.float64]  # [k], of the training loss
    offsets: NDArray[np.float64]  # [k], added to the logits in training only
    validation_weights: NDArray[np.float64]  # [k]
    favour: NDArray[np.float64]  # [k], added to the logits outside training


def balance_classes(labels: NDArray[np.intp], n_classes: int, balance: Balance, boost: float) -> Balancing:
    """But for `none`, each way trains the network for equally common classes.

    A network learns the few images of a rare class by heart, and then names it too seldom on new ones.
    `boost` leans against that, by this power of the class's rarity.
    """
    rarity = class_rarity(labels, n_classes)
    repeats = rarity ** _SAMPLING_POWER.get(balance, 0.0)
    equal = np.ones(n_classes)
    left_to_offsets = rarity / repeats if balance in ("logits", "mixed") else equal
    return Balancing(
        rows=rows_of_a_pass(repeats[labels]),
        weights=rarity if balance == "weights" else equal,
        offsets=-np.log(left_to_offsets),
        validation_weights=equal if balance == "none" else rarity,
        favour=boost * np.log(rarity),
    )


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

    def validation_batch(self, rows: Sequence[int]) -> Batch:
        """Give each image's first test replica."""
        if features := self.validation_features:
            inputs = features.batch(rows)
        else:
            inputs = stacked(image=[self.views.replica(self.validation_photographs[row], 0) for row in rows])
        return inputs | stacked(label=self.validation_labels[rows])
