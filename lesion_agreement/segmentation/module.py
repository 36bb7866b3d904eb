"""The LightningModule of segmentation."""

from typing import Any

import torch
from torch import Tensor

from lesion_agreement.data.targets import LESION
from lesion_agreement.segmentation.losses import segmentation_loss
from lesion_agreement.segmentation.networks import Segmenter, at_size
from lesion_agreement.segmentation.settings import LossSettings
from lesion_agreement.training.module import Batch, TaskModule
from lesion_agreement.training.settings import OptimizerSettings


class SegmentationModule(TaskModule):
    monitor = "val_jaccard"
    network: Segmenter

    def __init__(
        self, network: Segmenter, loss: LossSettings, optimizer: OptimizerSettings, total_steps: int
    ) -> None:
        super().__init__(network, optimizer, total_steps)
        self.loss = loss

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network(batch["image"])
        loss = segmentation_loss(logits, batch["mask"] / LESION, self.loss, batch.get("weight"))
        self.descend(loss)
        return {"train_loss": loss}

    def validation_step(self, batch: Batch) -> None:
        logits = at_size(self.network(batch["image"]), batch["masks"].shape[-1])
        scores = best_jaccard(logits > 0, batch["masks"])
        # NaN logits would pass for an empty prediction.
        self.track("val_jaccard", torch.where(logits.isfinite().all(), scores, torch.nan))

    def description(self) -> dict[str, Any]:
        return {"task": "segmentation", "network": self.network.description}


def best_jaccard(predictions: Tensor, masks: Tensor) -> Tensor:
    """Each image's Jaccard against its closest annotator: bool [B, M, M] and [B, K, M, M] to [B]."""
    intersection = (predictions[:, None] & masks).sum((2, 3))
    union = (predictions[:, None] | masks).sum((2, 3))
    return torch.where(union > 0, intersection / union, 1.0).amax(1)
