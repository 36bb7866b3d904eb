"""A method for several annotators, and a few plain parts. Nothing here imports lesion_agreement."""

import albumentations as A
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits


class AnnotatorReliability(nn.Module):
    """A loss that learns how each annotator's masks depart from the lesion that the network sees.

    An annotator marks a pixel with the probability `sigmoid(exp(reliability) * logit + generosity)`.
    One who draws wide outlines is explained by their generosity, and does not widen the network's. One who
    fits nobody gets a low reliability, which scales down the gradients that come from their masks.
    """

    def __init__(self, annotator_names, shrinkage=0.01):
        super().__init__()
        self.reliability = nn.Parameter(torch.zeros(len(annotator_names)))
        self.generosity = nn.Parameter(torch.zeros(len(annotator_names)))
        self.shrinkage = shrinkage  # towards the average annotator

    def forward(self, logits, masks, annotators):
        """logits [B, 1, S, S], masks [B, K, S, S], and annotators [B, K], which are -1 for padding."""
        drawn = (annotators >= 0).float()
        weights = drawn / drawn.sum(1, keepdim=True) / len(drawn)  # each image counts alike; they sum to 1

        def of_each_mask(values):
            """Centred, so that the network itself draws as the average annotator does."""
            own = values[annotators]
            return (own - (weights * own).sum())[..., None, None]

        reliability, generosity = of_each_mask(self.reliability), of_each_mask(self.generosity)
        theirs = reliability.exp() * logits + generosity
        entropy = binary_cross_entropy_with_logits(theirs, masks, reduction="none")
        entropy = (entropy + self.shrinkage * (reliability**2 + generosity**2)).mean((2, 3))
        marked = theirs.sigmoid()
        jaccard = (torch.minimum(marked, masks).sum((2, 3)) + 1) / (
            torch.maximum(marked, masks).sum((2, 3)) + 1
        )
        return (weights * (entropy + 1 - jaccard)).sum()


def closest_mask_loss(logits, masks, annotators):
    """Learn from whichever of an image's masks the network already fits best."""
    entropy = binary_cross_entropy_with_logits(logits.expand_as(masks), masks, reduction="none").mean((2, 3))
    return entropy.masked_fill(annotators < 0, torch.inf).amin(1).mean()


def block(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU())


class SmallNet(nn.Module):
    """Images [B, 3, S, S] to logits [B, 1, S, S]."""

    def __init__(self, channels=16):
        super().__init__()
        self.fine = block(3, channels)
        self.coarse = nn.Sequential(
            *(block(channels, channels, stride=2) for _ in range(3)),
            nn.Upsample(scale_factor=8, mode="bilinear"),
        )
        self.head = nn.Sequential(block(2 * channels, channels), nn.Conv2d(channels, 1, 1))

    def forward(self, images):
        fine = self.fine(images)
        return self.head(torch.cat([fine, self.coarse(fine)], dim=1))


def tversky_loss(logits, target, alpha=0.3):
    """A false positive costs `alpha`, and a false negative the rest."""
    found = logits.sigmoid()
    hits = (found * target).sum() + 1
    errors = alpha * (found * (1 - target)).sum() + (1 - alpha) * ((1 - found) * target).sum()
    return 1 - hits / (hits + errors)


def flips_and_blur(blur=0.3):
    return A.Compose([A.D4(), A.GaussianBlur(p=blur)])
