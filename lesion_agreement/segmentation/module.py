"""The LightningModule of segmentation."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.scoring.counting import outline_scores
from lesion_agreement.segmentation.heads import Heads
from lesion_agreement.segmentation.losses import apply_loss, matched, segmentation_loss, soft_ged
from lesion_agreement.segmentation.networks import Segmenter, at_size
from lesion_agreement.segmentation.settings import Validation
from lesion_agreement.segmentation.targets import LESION
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.module import ADAMW, TaskModule

_PRESENCE_WEIGHT = 0.5


class SegmentationModule(TaskModule):
    """`loss` takes logits and targets [B, 1, S, S], and any weights [B]; or else its `loss_inputs`.

    Validation leaves the network drawing in the style that fits its masks best.
    """

    network: Segmenter

    def __init__(
        self,
        network: Segmenter,
        loss: Callable[..., Tensor] = segmentation_loss,
        optimizer: OptimizerSettings = ADAMW,
        validation: Validation = "closest",
        loss_inputs: Sequence[str] = ("target",),
    ) -> None:
        super().__init__(network, optimizer)
        self.loss, self.validation, self.loss_inputs = loss, validation, loss_inputs
        self.monitor, self.mode = ("val_ged", "min") if network.n_outlines else ("val_jaccard", "max")
        self._jaccards: list[Tensor] = []  # [B, style]

    def training_step(self, batch: Batch) -> Tensor:
        heads = self._heads(batch)
        with torch.autocast(self.device.type, enabled=False):
            loss = self._mask_loss(heads, heads.masks[:, :1], batch["mask"][:, None], batch)
            if "style" in batch:
                own = heads.masks.take_along_dim(batch["style"][:, None, None, None], 1)
                loss = loss + self._mask_loss(heads, own, batch["masks"][:, :1], batch)
            if heads.outlines.shape[1]:
                loss = loss + self._outline_loss(heads.outlines, batch)
            if heads.presence is not None:
                share = batch["share"] if "share" in batch else batch["mask"].amax((1, 2)) / LESION
                seen = binary_cross_entropy_with_logits(heads.presence, share, batch.get("weight"))
                loss = loss + _PRESENCE_WEIGHT * seen
        self.log_means(batch, train_loss=loss)
        return loss

    def _mask_loss(self, heads: Heads, logits: Tensor, levels: Tensor, batch: Batch) -> Tensor:
        weights = batch.get("weight")
        if heads.presence is not None:  # it alone learns from empty masks
            weights = levels.flatten(1).any(1) * (1.0 if weights is None else weights)
        if weights is not None:
            return self.loss(logits, levels / LESION, weights)
        return apply_loss(self.loss, self.loss_inputs, logits, levels / LESION, batch)

    def _outline_loss(self, outlines: Tensor, batch: Batch) -> Tensor:
        """Matching alone leaves the outlines too alike, and teaches nothing to those that it passes over."""
        masks, of_images = batch["masks"] / LESION, batch.get("weight", torch.ones_like(batch["share"]))
        outlines, weights = matched(outlines, masks, batch["n_masks"], batch["share"])
        pairs = (each.flatten(0, 1)[:, None] for each in (outlines, masks))
        loss = self.loss(*pairs, (weights * of_images[:, None]).flatten())
        return loss + (soft_ged(outlines, masks, weights) * of_images).mean()

    def validation_step(self, batch: Batch) -> None:
        side = batch["masks"].shape[-1]
        styled, outlines = (at_size(logits, side) for logits in self._heads(batch).drawn())
        scores = [val_jaccard(logits > 0, batch, self.validation) for logits in styled.unbind(1)]
        # NaN logits would pass for an empty prediction.
        self._jaccards.append(torch.where(styled.isfinite().all(), torch.stack(scores, 1), torch.nan))
        if outlines.shape[1]:
            images = zip((outlines > 0).cpu(), batch["masks"].cpu(), batch["n_masks"].tolist(), strict=True)
            geds = [outline_scores([*drawn.numpy()], [*masks[:n].numpy()]).ged for drawn, masks, n in images]
            self.log_means(batch, val_ged=torch.tensor(geds).mean())

    def on_validation_epoch_end(self) -> None:
        (score, style), self._jaccards = torch.cat(self._jaccards).mean(0).max(0), []
        self.network.draw_in(self.network.styles[style])
        self.log("val_jaccard", score)

    def _heads(self, batch: Batch) -> Heads:
        return self.network(batch["image"], batch.get("features"), every_head=True)


def val_jaccard(predictions: Tensor, batch: Batch, validation: Validation) -> Tensor:
    """Each image's Jaccard against its closest annotator, or its mean over them: bool [B, M, M] to [B]."""
    masks, counts = batch["masks"], batch["n_masks"]
    intersection = (predictions[:, None] & masks).sum((2, 3))
    union = (predictions[:, None] | masks).sum((2, 3))
    scores = torch.where(union > 0, intersection / union, 1.0)
    if validation == "closest":
        return scores.amax(1)
    return (scores * (torch.arange(masks.shape[1], device=masks.device) < counts[:, None])).sum(1) / counts
