"""Binary cross-entropy plus a soft Jaccard term."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lesion_agreement.segmentation.settings import LossSettings

_SMOOTHING = 1.0  # one pixel: keeps the loss finite, and its gradient useful, on empty masks


def segmentation_loss(logits: Tensor, masks: Tensor, settings: LossSettings) -> Tensor:
    """logits and masks [B, S, S]. The term is -log J of the whole batch, or each image's 1 - J."""
    logits, masks = logits.float(), masks.float()
    loss = binary_cross_entropy_with_logits(logits, masks)
    if not settings.jaccard_weight:
        return loss
    pooled = settings.jaccard == "log_pooled"
    dims = (0, 1, 2) if pooled else (1, 2)
    probabilities = logits.sigmoid()
    intersection = (probabilities * masks).sum(dims)
    union = probabilities.sum(dims) + masks.sum(dims) - intersection
    jaccard = (intersection + _SMOOTHING) / (union + _SMOOTHING)
    return loss + settings.jaccard_weight * (-jaccard.log() if pooled else 1 - jaccard.mean())
