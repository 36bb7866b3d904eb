"""The LightningModule of attribute detection, for both networks."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lesion_agreement.attributes.datamodule import AttributeDataModule
from lesion_agreement.attributes.decisions import best_threshold, choose, count_pixels, jaccard_at
from lesion_agreement.attributes.networks import SuperpixelNetwork
from lesion_agreement.augmentation.views import Replica
from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.training.module import ADAMW, Batch, TaskModule


class AttributeModule(TaskModule):
    """Each epoch chooses its own final threshold, so the best epoch is stored with the one that suits it."""

    monitor = "val_pooled_jaccard"
    network: SuperpixelNetwork

    def __init__(
        self,
        network: SuperpixelNetwork,
        datamodule: AttributeDataModule,
        optimizer: OptimizerSettings = ADAMW,
        min_superpixels: int | None = None,
    ) -> None:
        """`datamodule` says which attributes can be learnt, and has the truth of the validation images."""
        super().__init__(network, optimizer)
        network.learnt.copy_(torch.from_numpy(datamodule.learnable))
        self.truth, self.chooses_threshold = datamodule.truth, min_superpixels is None
        self.min_superpixels = min_superpixels or 0
        self._counts: list[pd.DataFrame] = []
        self._diverged = False

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.network.loss(batch)
        self.log_means(batch, train_loss=loss)
        return loss

    def validation_step(self, scene: Batch, row: int) -> None:
        probabilities = self.network.probabilities(scene, [Replica()]).cpu().numpy()
        self._diverged |= not np.isfinite(probabilities).all()  # NaN would pass for an empty mask
        truth = self.truth
        self._counts.append(count_pixels(choose([probabilities]), truth.tallies[row], truth.known[row]))

    def on_validation_epoch_end(self) -> None:
        counts = pd.concat(self._counts, ignore_index=True)
        self._counts.clear()
        if self.chooses_threshold:
            self.min_superpixels = best_threshold(counts)
        score = math.nan if self._diverged else jaccard_at(counts, self.min_superpixels)
        self.log_dict({self.monitor: score, "min_superpixels": float(self.min_superpixels)})
