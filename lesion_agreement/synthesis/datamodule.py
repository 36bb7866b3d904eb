"""Batches of images with their maps."""

import numpy as np
from torch.utils.data import Dataset as TorchDataset

from lesion_agreement.synthesis.maps import Batch, Canvases
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.steps import draw_batch, rows_of_a_pass, steps_per_pass


class SynthesisDataModule(BatchDataModule):
    def __init__(
        self,
        training: Canvases,
        *,
        batch_size: int = 8,
        seed: int = 0,
        steps_per_epoch: int | None = None,
        num_workers: int = 0,
    ) -> None:
        steps = steps_per_epoch or steps_per_pass(len(training), batch_size)
        super().__init__(TrainingBatches(training, batch_size, seed), None, steps, num_workers)


class TrainingBatches(TorchDataset[Batch]):
    """Every class is drawn equally often, or a rare one's twins would look like the commonest's."""

    def __init__(self, canvases: Canvases, batch_size: int, seed: int) -> None:
        self.canvases, self.batch_size, self.seed = canvases, batch_size, seed
        _, classes, counts = np.unique(canvases.classes, return_inverse=True, return_counts=True)
        self.rows = rows_of_a_pass((counts.max() / counts)[classes])

    def __getitem__(self, step: int) -> Batch:
        samples, generator = draw_batch(self.seed, step, len(self.rows), self.batch_size)
        return self.canvases.batch(self.rows[samples], generator)
