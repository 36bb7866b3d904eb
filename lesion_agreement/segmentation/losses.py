"""Binary cross-entropy plus a soft Jaccard term."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import signature
from itertools import permutations

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from lesion_agreement.errors import UserError
from lesion_agreement.runs.own_parts import TARGET, build, located
from lesion_agreement.segmentation.settings import JaccardTerm, LossSettings
from lesion_agreement.segmentation.targets import LESION
from lesion_agreement.training.batches import Batch

_SMOOTHING = 1.0  # one pixel: keeps the loss finite, and its gradient useful, on empty masks


def build_loss(settings: LossSettings, annotator_names: Sequence[str] = ("",)) -> Callable[..., Tensor]:
    """Another loss is a class or a function. It is tried, so that a mistake shows before a sweep."""
    if not (part := settings.part):
        return partial(segmentation_loss, jaccard_weight=settings.jaccard_weight, jaccard=settings.jaccard)
    loss = located(part[TARGET])
    takes_names = "annotator_names" in signature(loss).parameters
    names = {"annotator_names": list(annotator_names)} if takes_names else {}
    if takes_names and not any(annotator_names):
        raise UserError(
            f"{part[TARGET]} takes annotator_names, but no mask has one. Give data.columns.annotator."
        )
    make = partial(build, part, _partial_=not isinstance(loss, type), **names)
    logits = torch.zeros(2, 1, 64, 64, requires_grad=True)
    target = torch.ones_like(logits).tril()
    every = {
        "masks": torch.cat([LESION * target, 0 * target], 1),
        "annotators": torch.tensor([[0, 0], [0, -1]]),
    }
    try:
        apply_loss(make(), settings.inputs, logits, target, every).backward()
    except Exception as error:  # the user's code may raise anything
        raise UserError(
            f"The loss {part[TARGET]} must turn logits and targets [B, 1, S, S] into one number ({error})."
        ) from error
    return make()


def apply_loss(
    loss: Callable[..., Tensor], inputs: Sequence[str], logits: Tensor, target: Tensor, batch: Batch
) -> Tensor:
    """Call a loss with those `inputs` that it takes. The batch's `masks` have the levels of `Targets`."""
    further = {
        key: batch[key] / LESION if key == "masks" else batch[key] for key in inputs if key != "target"
    }
    return loss(logits, *[target] * ("target" in inputs), **further)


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


def matched(outlines: Tensor, masks: Tensor, n_masks: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's outlines in the order that pairs them best with its masks, and the pairs' weights [B, K].

    Both are [B, K, S, S]. The first `n_masks` masks are distinct. The repeats after them have no weight, or
    an image with one mask would teach all outlines to be alike. Where only a `share` of the annotators
    see a lesion, their masks go to the first outlines, which are the last to be left empty.
    """
    count = outlines.shape[1]
    places = torch.arange(count, device=outlines.device)
    is_distinct = places < n_masks[:, None]
    weights = is_distinct.float()
    logits, truths = outlines.detach().flatten(2), masks.flatten(2).mT
    probabilities = logits.sigmoid()
    intersection = probabilities @ truths  # like all that follow, [B, outline, mask]
    union = probabilities.sum(2, keepdim=True) + truths.sum(1, keepdim=True) - intersection
    entropy = (softplus(logits).sum(2, keepdim=True) - logits @ truths) / logits.shape[2]
    is_left_empty = places >= torch.maximum(n_masks, share * count)[:, None]
    costs = (entropy - _ratio(intersection, union)) * weights[:, None]
    costs = costs.masked_fill(is_left_empty[..., None] & is_distinct[:, None], torch.inf)
    orders = _orders(count).to(outlines.device)  # trying them all keeps the step on the device
    best = orders[costs[:, orders, places].sum(2).argmin(1)]
    return outlines.take_along_dim(best[..., None, None], 1), weights


def soft_ged(outlines: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    """Each image's squared GED under a soft Jaccard, less the masks' own term, which is constant.

    `weights` [B, K] is 1 for the masks that count. Even with one mask an image, the mean is least where the
    outlines are spread as the annotators' are.
    """
    count = outlines.shape[1]
    every = torch.cat([outlines.sigmoid(), masks], 1).flatten(2)
    shared, own = every[:, :count] @ every.mT, every.square().sum(2)
    distances = 1 - _ratio(shared, own[:, :count, None] + own[:, None] - shared)
    among, across = distances.mean(1).split(count, 1)
    return ((2 * across - among.mean(1, keepdim=True)) * weights).sum(1) / weights.sum(1).clamp(min=1)


@cache
def _orders(count: int) -> Tensor:
    return torch.tensor(list(permutations(range(count))))


def _ratio(intersection: Tensor, union: Tensor) -> Tensor:
    return (intersection + _SMOOTHING) / (union + _SMOOTHING)
