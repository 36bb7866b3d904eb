"""Batches of images with their maps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.synthesis.maps import Canvases
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.steps import class_rarity, rows_of_a_pass


class SynthesisDataModule(BatchDataModule):
    """Every class is drawn equally often, or a rare one's twins would look like the commonest's."""

    def __init__(self, training: Canvases, **batching: Any) -> None:
        super().__init__(training.dataset, None, **batching)
        names, labels = np.unique(training.classes, return_inverse=True)
        self.canvases, self.pass_samples = training, rows_of_a_pass(class_rarity(labels, len(names))[labels])

    def training_batch(self, rows: NDArray[np.int64], generator: np.random.Generator) -> Batch:
        return self.canvases.batch(rows, generator)
