"""The small networks that learn from a frozen encoder's features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, interpolate, relu

from lesion_agreement.training.layers import Linear, convolution
from lesion_agreement.training.probes.encoder import FrozenEncoder, resized

SHRINK = 4  # the heads see the image, and draw, at this fraction of its side

_WIDTH, _MIDDLE, _FINE = 32, 16, 8  # channels on the grid, at half of the drawing's side, and at all of it
_DILATIONS = 1, 2, 4
_CHANNEL_DROPOUT, _TOKEN_DROPOUT = 0.2, 0.2
_FLAT = 6.4  # grey levels: the least spread that an image is scaled by


class Probe(nn.Module):
    """Takes uint8 images [B, S, S, 3], and their features if they are known. Both heads then give a grid.

    `probe_conv` has three residual convolutions in a row, and `probe_pyramid` three dilated ones side by
    side. Each also sees the mean over the image.
    """

    def __init__(self, head: str, encoder: str, size: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder, self.side_by_side = FrozenEncoder(encoder, size, pretrained), head == "probe_pyramid"
        self.projection = Linear(self.encoder.channels, _WIDTH, bias=False)
        self.norm = nn.BatchNorm2d(_WIDTH)
        self.contexts = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in _DILATIONS)
        self.blocks = nn.ModuleList(
            convolution(_WIDTH, _WIDTH, dilation=dilation if self.side_by_side else 1)
            for dilation in _DILATIONS
        )

    def features(self, images: Tensor, known: Tensor | None) -> Tensor:
        return self.encoder(images) if known is None else known

    def grid(self, features: Tensor) -> Tensor:
        """[B, G, G, C] to [B, width, G, G]."""
        tokens = features.flatten(1, 2).to(torch.float32, copy=True)
        if self.training:
            tokens *= dropout(torch.ones_like(tokens[:, :1]), _CHANNEL_DROPOUT)
        tokens = self.projection(tokens)
        if self.training:  # each image takes on some of another's overall look
            means = tokens.mean(1, keepdim=True)
            tokens = tokens + torch.rand_like(means[..., :1]) * (means.roll(1, 0) - means)
        first = relu(self.norm(tokens.unflatten(1, features.shape[1:3]).permute(0, 3, 1, 2)))
        grid = first = first * dropout(torch.ones_like(first[:, :1]), _TOKEN_DROPOUT, self.training)
        for context, block in zip(self.contexts, self.blocks, strict=True):
            seen = first if self.side_by_side else grid
            grid = grid + block(seen + context(seen.mean((2, 3)))[..., None, None])
        return grid


class DenseProbe(Probe):
    """Gives logits [B, outputs, S, S]. The image's own colours sharpen the grid's outlines.

    With features, the images may be shrunk by `SHRINK` already, and so are the logits then.
    """

    def __init__(self, head: str, encoder: str, size: int, pretrained: bool, outputs: int) -> None:
        super().__init__(head, encoder, size, pretrained)
        self.side = size // SHRINK
        self.coarse, self.to_middle = nn.Conv2d(_WIDTH, outputs, 1), nn.Conv2d(_WIDTH, _MIDDLE, 1)
        self.colours, self.down = convolution(3, _FINE), convolution(_FINE, _MIDDLE, stride=2)
        self.middle = nn.Sequential(convolution(_MIDDLE, _MIDDLE), nn.Conv2d(_MIDDLE, _FINE, 1))
        self.fine = nn.Conv2d(_FINE, outputs, 3, padding=1)

    def forward(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        grid, planes = self.grid(self.features(images, features)), images.permute(0, 3, 1, 2).float()
        if planes.shape[-1] != self.side:
            planes = interpolate(planes, (self.side, self.side), mode="area")
        planes = planes - planes.mean((2, 3), keepdim=True)
        fine = self.colours(planes / (planes.square().mean((2, 3), keepdim=True).sqrt() + _FLAT))
        middle = self.down(fine)
        middle = self.middle(middle + resized(self.to_middle(grid), middle.shape[-1]))
        logits = resized(self.coarse(grid), self.side) + self.fine(relu(fine + resized(middle, self.side)))
        return resized(logits.float(), images.shape[1])


class PooledProbe(Probe):
    """Gives a vector [B, num_features]: the mean of the features, and the grid's mean under attention."""

    def __init__(self, head: str, encoder: str, size: int, pretrained: bool) -> None:
        super().__init__(head, encoder, size, pretrained)
        self.num_features = self.encoder.channels + _WIDTH
        self.attention = nn.Conv2d(_WIDTH, 1, 1)
        self.output = nn.Sequential(nn.BatchNorm1d(self.num_features), nn.Dropout(_CHANNEL_DROPOUT))

    def forward(self, images: Tensor, features: Tensor | None = None) -> Tensor:
        grid = self.grid(features := self.features(images, features))
        attended = (grid.flatten(2) * self.attention(grid).flatten(2).softmax(2)).sum(2)
        return self.output(torch.cat([features.mean((1, 2), dtype=torch.float32), attended], 1))
