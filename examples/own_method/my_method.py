"""A network, a loss and an augmentation. Nothing here imports lesion_agreement."""

import albumentations as A
import torch
from torch import nn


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
