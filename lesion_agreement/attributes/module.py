"""The LightningModule of attribute detection, for both networks."""

import math

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lesion_agreement.attributes.datamodule import AttributeDataModule
from lesion_agreement.attributes.decisions import (
    best_min_superpixels,
    best_thresholds,
    choose,
    count_pixels,
    jaccard_at,
    recentred,
)
from lesion_agreement.attributes.networks import SuperpixelNetwork
from lesion_agreement.attributes.settings import LossSettings, Thresholds
from lesion_agreement.augmentation.views import Replica
from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.module import ADAMW, TaskModule

_PLAIN_LOSS = LossSettings()


class AttributeModule(TaskModule):
    """Each epoch chooses its own thresholds, so the best epoch is stored with those that suit it."""

    monitor = "val_pooled_jaccard"
    network: SuperpixelNetwork
    positives: Tensor

    def __init__(
        self,
        network: SuperpixelNetwork,
        datamodule: AttributeDataModule,
        optimizer: OptimizerSettings = ADAMW,
        min_superpixels: int | None = None,
        loss: LossSettings = _PLAIN_LOSS,
        thresholds: Thresholds = "half",
    ) -> None:
        """`datamodule` says which attributes can be learnt, and has the truth of the validation images."""
        super().__init__(network, optimizer)
        network.learnt.copy_(torch.from_numpy(datamodule.learnable))
        positives = torch.from_numpy(datamodule.rarity**loss.rare_weight).float()
        self.register_buffer("positives", positives, persistent=False)
        self.truth, self.jaccard_weight = datamodule.truth, loss.jaccard_weight
        self.chooses_thresholds = thresholds == "validation"
        self.chooses_min_superpixels = min_superpixels is None and not self.chooses_thresholds
        self.min_superpixels = min_superpixels or 0
        self.thresholds: list[float] | None = None
        self._validated: list[NDArray] = []

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.network.loss(batch, self.positives, self.jaccard_weight)
        self.log_means(batch, train_loss=loss)
        return loss

    def validation_step(self, scene: Batch) -> None:
        self._validated.append(self.network.probabilities([scene], [Replica()])[0].cpu().numpy())

    def on_validation_epoch_end(self) -> None:
        probabilities, self._validated = np.stack(self._validated), []
        if not np.isfinite(probabilities).all():  # NaN would pass for an empty mask
            self.log(self.monitor, math.nan)
            return
        rows = range(len(probabilities))
        tallies, known = np.stack([self.truth.tallies[row] for row in rows]), self.truth.known[rows]
        if self.chooses_thresholds:
            self.thresholds = best_thresholds(probabilities, tallies, known)
        chosen = (choose([recentred(each, self.thresholds)]) for each in probabilities)
        counts = pd.concat(map(count_pixels, chosen, tallies, known), ignore_index=True)
        if self.chooses_min_superpixels:
            self.min_superpixels = best_min_superpixels(counts)
        score = jaccard_at(counts, self.min_superpixels)
        self.log_dict({self.monitor: score, "min_superpixels": float(self.min_superpixels)})
