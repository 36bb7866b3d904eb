import pytest
import torch
from segmentation_models_pytorch.losses import JaccardLoss
from torch.nn.functional import binary_cross_entropy_with_logits

from lesion_agreement.segmentation.losses import segmentation_loss

GENERATOR = torch.Generator().manual_seed(0)
LOGITS = torch.randn(3, 32, 32, generator=GENERATOR)
MASKS = (torch.rand(3, 32, 32, generator=GENERATOR) < torch.tensor([0.1, 0.4, 0.8])[:, None, None]).float()


def loss(logits, masks, weight, jaccard):
    return segmentation_loss(logits[:, None], masks[:, None], None, weight, jaccard)


def gradient(masks, weight, jaccard):
    logits = LOGITS.clone().requires_grad_()
    return torch.autograd.grad(loss(logits, masks, weight, jaccard), logits)[0]


@pytest.mark.parametrize("jaccard", ["log_pooled", "per_image"])
def test_the_jaccard_term_changes_the_gradient(jaccard):
    without = gradient(MASKS, 0, jaccard)
    assert (gradient(MASKS, 8, jaccard) - without).norm() > without.norm()
    assert gradient(torch.zeros_like(MASKS), 8, jaccard).isfinite().all()


def test_equals_the_losses_of_segmentation_models():
    entropy = binary_cross_entropy_with_logits(LOGITS, MASKS)
    pooled = JaccardLoss("binary", log_loss=True, smooth=1)(LOGITS, MASKS)
    each = [JaccardLoss("binary", smooth=1)(LOGITS[[i]], MASKS[[i]]) for i in range(3)]
    torch.testing.assert_close(loss(LOGITS, MASKS, 8, "log_pooled"), entropy + 8 * pooled)
    torch.testing.assert_close(loss(LOGITS, MASKS, 1, "per_image"), entropy + sum(each) / 3)
    torch.testing.assert_close(loss(LOGITS, MASKS, 0, "log_pooled"), entropy)


@pytest.mark.parametrize("jaccard", ["log_pooled", "per_image"])
def test_a_soft_target_is_its_own_best_prediction(jaccard):
    soft = torch.tensor([1 / 3, 0.5, 2 / 3]).repeat(1, 12, 4)
    least = loss(soft.logit(), soft, 8, jaccard)
    torch.testing.assert_close(least, binary_cross_entropy_with_logits(soft.logit(), soft))
    for other in 3 * soft.logit(), soft.logit() + 0.2, soft.logit() - 0.2:
        assert loss(other, soft, 8, jaccard) > least


@pytest.mark.parametrize("jaccard", ["log_pooled", "per_image"])
def test_a_weight_counts_an_image_that_many_times(jaccard):
    repeated, weights = [0, 0, 2], torch.tensor([2.0, 0.0, 1.0])
    weighted = segmentation_loss(LOGITS[:, None], MASKS[:, None], weights, 2, jaccard)
    torch.testing.assert_close(weighted, loss(LOGITS[repeated], MASKS[repeated], 2, jaccard))
