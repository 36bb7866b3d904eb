"""The LightningModule of segmentation."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lesion_agreement.data.targets import LESION
from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.segmentation.losses import segmentation_loss
from lesion_agreement.segmentation.networks import at_size
from lesion_agreement.segmentation.settings import Validation
from lesion_agreement.training.module import ADAMW, Batch, TaskModule


class SegmentationModule(TaskModule):
    """`network` is a `Segmenter`. `loss` takes logits and targets [B, 1, S, S], and any weights [B]."""

    monitor = "val_jaccard"

    def __init__(
        self,
        network: nn.Module,
        loss: Callable[..., Tensor] = segmentation_loss,
        optimizer: OptimizerSettings = ADAMW,
        validation: Validation = "closest",
    ) -> None:
        super().__init__(network, optimizer)
        self.loss, self.validation = loss, validation

    def training_step(self, batch: Batch) -> Tensor:
        logits = self(batch["image"], batch.get("features")).float()[:, None]
        targets = batch["mask"][:, None] / LESION
        with torch.autocast(self.device.type, enabled=False):
            loss = self.loss(logits, targets, *([batch["weight"]] if "weight" in batch else []))
        self.log_means(batch, train_loss=loss)
        return loss

    def validation_step(self, batch: Batch) -> None:
        logits = at_size(self(batch["image"], batch.get("features")), batch["masks"].shape[-1])
        score = val_jaccard(logits > 0, batch, self.validation).mean()
        # NaN logits would pass for an empty prediction.
        self.log_means(batch, val_jaccard=torch.where(logits.isfinite().all(), score, torch.nan))


def val_jaccard(predictions: Tensor, batch: Batch, validation: Validation) -> Tensor:
    """Each image's Jaccard against its closest annotator, or its mean over them: bool [B, M, M] to [B]."""
    masks, counts = batch["masks"], batch["n_masks"]
    intersection = (predictions[:, None] & masks).sum((2, 3))
    union = (predictions[:, None] | masks).sum((2, 3))
    scores = torch.where(union > 0, intersection / union, 1.0)
    if validation == "closest":
        return scores.amax(1)
    return (scores * (torch.arange(masks.shape[1], device=masks.device) < counts[:, None])).sum(1) / counts
