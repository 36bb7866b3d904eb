"""Binary cross-entropy plus a soft Jaccard term."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lesion_agreement.errors import UserError
from lesion_agreement.runs.own_parts import TARGET, build, located
from lesion_agreement.segmentation.settings import JaccardTerm, LossSettings

_SMOOTHING = 1.0  # one pixel: keeps the loss finite, and its gradient useful, on empty masks


def build_loss(settings: LossSettings) -> Callable[..., Tensor]:
    """A user's own is a class or a function. It is tried, so that a mistake shows before a sweep."""
    if not (own := settings.own):
        return partial(segmentation_loss, jaccard_weight=settings.jaccard_weight, jaccard=settings.jaccard)
    make = partial(build, own, _partial_=not isinstance(located(own[TARGET]), type))
    logits = torch.zeros(2, 1, 64, 64, requires_grad=True)
    try:
        make()(logits, torch.ones_like(logits).tril()).backward()
    except Exception as error:  # the user's code may raise anything
        raise UserError(
            f"The loss {own[TARGET]} must turn logits and targets [B, 1, S, S] into one number ({error})."
        ) from error
    return make()


def segmentation_loss(
    logits: Tensor,
    masks: Tensor,
    weights: Tensor | None = None,
    jaccard_weight: float = 1.0,
    jaccard: JaccardTerm = "per_image",
) -> Tensor:
    """logits and masks [B, 1, S, S], weights [B]. The term is the batch's -log J, or each image's 1 - J.

    Masks may be soft. The loss is least where the probabilities equal them.
    """
    logits, masks = logits.float().squeeze(1), masks.float().squeeze(1)
    pixel_weights = None if weights is None else weights[:, None, None]
    loss = binary_cross_entropy_with_logits(logits, masks, pixel_weights)
    if not jaccard_weight:
        return loss
    probabilities = logits.sigmoid()
    # On masks of 0 and 1 the minimum is the usual product. On soft ones a product would reward certainty.
    intersection = torch.minimum(probabilities, masks).sum((1, 2))
    union = probabilities.sum((1, 2)) + masks.sum((1, 2)) - intersection
    weight = 1.0 if weights is None else weights
    if jaccard == "log_pooled":
        term = -_ratio((weight * intersection).sum(), (weight * union).sum()).log()
    else:
        term = (weight * (1 - _ratio(intersection, union))).mean()
    return loss + jaccard_weight * term


def _ratio(intersection: Tensor, union: Tensor) -> Tensor:
    return (intersection + _SMOOTHING) / (union + _SMOOTHING)
