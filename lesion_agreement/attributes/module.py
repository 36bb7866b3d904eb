"""The LightningModule of attribute detection, for both networks."""

import math
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from lesion_agreement.attributes.datamodule import Truth
from lesion_agreement.attributes.decisions import best_threshold, choose, count_pixels, jaccard_at
from lesion_agreement.attributes.networks import SuperpixelNetwork
from lesion_agreement.attributes.settings import TrainSettings
from lesion_agreement.attributes.views import Replica
from lesion_agreement.training.module import Batch, TaskModule


class AttributeModule(TaskModule):
    """Each epoch chooses its own final threshold, so the best epoch is stored with the one that suits it."""

    monitor = "val_pooled_jaccard"
    network: SuperpixelNetwork

    def __init__(
        self, network: SuperpixelNetwork, settings: TrainSettings, validation: Truth, total_steps: int
    ) -> None:
        super().__init__(network, settings.applied_optimizer(), total_steps)
        self.settings, self.validation = settings, validation
        self.min_superpixels = settings.min_superpixels or 0
        self._counts: list[pd.DataFrame] = []
        self._diverged = False

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        loss = self.network.loss(batch)
        self.descend(loss)
        return {"train_loss": loss}

    def validation_step(self, scene: Batch, row: int) -> None:
        probabilities = self.network.probabilities(scene, [Replica()]).cpu().numpy()
        self._diverged |= not np.isfinite(probabilities).all()  # NaN would pass for an empty mask
        truth = self.validation
        self._counts.append(count_pixels(choose([probabilities]), truth.tallies[row], truth.known[row]))

    def take_epoch_means(self) -> dict[str, float]:
        counts = pd.concat(self._counts, ignore_index=True)
        self._counts.clear()
        if self.settings.min_superpixels is None:
            self.min_superpixels = best_threshold(counts)
        score = math.nan if self._diverged else jaccard_at(counts, self.min_superpixels)
        return super().take_epoch_means() | {self.monitor: score, "min_superpixels": self.min_superpixels}

    def description(self) -> dict[str, Any]:
        return {
            "task": "attributes",
            "network": self.network.description,
            "superpixels": self.settings.data.superpixels,
            "replicas": self.settings.replicas,
            "min_superpixels": self.min_superpixels,
        }
