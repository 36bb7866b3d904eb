"""pix2pixHD's generator and discriminators (Wang et al., 2018), for maps of lesions."""

from itertools import pairwise, zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from lesion_agreement.synthesis.maps import LESION, N_LABELS, PADDING
from lesion_agreement.synthesis.settings import Upsampling
from lesion_agreement.training.batches import Batch


def input_planes(batch: Batch, n_classes: int) -> Tensor:
    """A batch's labels, edges and classes as float [B, 9 + n_classes, H, W].

    A class's plane is lit only on the lesion: instance normalisation would erase a constant one.
    """
    labels, edges = batch["labels"][..., None], batch["edges"][..., None]
    of_class = batch["class"][:, None, None, None] == torch.arange(n_classes, device=labels.device)
    one_hot = labels == torch.arange(N_LABELS, device=labels.device)
    return torch.cat([one_hot, edges, of_class & (labels >= LESION)], -1).permute(0, 3, 1, 2).float()


def to_signed(images: Tensor) -> Tensor:
    """uint8 [B, H, W, 3] to [B, 3, H, W] in -1 to 1."""
    return images.permute(0, 3, 1, 2) / 127.5 - 1


def to_bytes(images: Tensor) -> Tensor:
    return ((images.float() + 1) * 127.5).round().to(torch.uint8).permute(0, 2, 3, 1)


def _mirrored(inputs: int, outputs: int, kernel: int, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect", bias=bias)


def _activated(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.InstanceNorm2d(convolution.out_channels), nn.ReLU())


def _doubling(inputs: int, outputs: int, upsampling: Upsampling) -> nn.Module:
    """Transposed convolutions draw a chequerboard until a long training has evened their kernels out."""
    if upsampling == "transposed":
        return _activated(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1, bias=False))
    return nn.Sequential(nn.Upsample(scale_factor=2), _activated(_mirrored(inputs, outputs, 3)))


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=0.02)
    network.to(memory_format=torch.channels_last)


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            _activated(_mirrored(width, width, 3)), _mirrored(width, width, 3), nn.InstanceNorm2d(width)
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Generator(nn.Module):
    """Input planes to images [B, 3, H, W] in -1 to 1, black on the padding."""

    def __init__(
        self, width: int, downsamplings: int, blocks: int, upsampling: Upsampling, n_classes: int = 0
    ) -> None:
        super().__init__()
        self.n_classes = n_classes
        self.description: dict[str, Any] = {
            "width": width,
            "downsamplings": downsamplings,
            "blocks": blocks,
            "upsampling": upsampling,
            "n_classes": n_classes,
        }
        widths = [width * 2**level for level in range(downsamplings + 1)]
        self.layers = nn.Sequential(
            _activated(_mirrored(N_LABELS + 1 + n_classes, width, 7)),
            *(_activated(nn.Conv2d(a, b, 3, 2, 1, bias=False)) for a, b in pairwise(widths)),
            *(_Residual(widths[-1]) for _ in range(blocks)),
            *(_doubling(a, b, upsampling) for a, b in pairwise(widths[::-1])),
            _mirrored(width, 3, 7, bias=True),
            nn.Tanh(),
        )
        # Each class scales and shifts the output of every stage, whose own level normalisation has erased.
        stages = [*widths, *[widths[-1]] * blocks, *widths[-2::-1]] if n_classes else []
        self.styles = nn.ParameterList(torch.zeros(n_classes, 2 * stage) for stage in stages)
        _initialise(self)

    def forward(self, planes: Tensor) -> Tensor:
        of_class, features = planes[:, N_LABELS + 1 :].amax((2, 3)), planes
        for layer, style in zip_longest(self.layers, self.styles):
            features = layer(features)
            if style is not None:
                scale, shift = (of_class @ style)[..., None, None].chunk(2, 1)
                features = torch.addcmul(shift, features, 1 + scale)
        return features.masked_fill(planes[:, PADDING, None] > 0, -1)


class Discriminators(nn.Module):
    """PatchGANs, each on the pictures of the one before at half the size."""

    def __init__(self, width: int, n_classes: int = 0, layers: int = 3, scales: int = 2) -> None:
        super().__init__()
        inputs = N_LABELS + 4 + n_classes  # a generator's planes, and the image
        self.scales = nn.ModuleList(_patch_gan(inputs, width, layers) for _ in range(scales))
        self.halve = nn.AvgPool2d(3, 2, 1, count_include_pad=False)
        _initialise(self)

    def forward(self, planes: Tensor, images: Tensor) -> list[list[Tensor]]:
        """For each scale the output of every layer. The last is the patches' verdict: 1 real, 0 fake."""
        pair = torch.cat([planes.to(images.dtype), images], 1)
        outputs = []
        for level, patch_gan in enumerate(self.scales):
            pair = self.halve(pair) if level else pair
            features = [pair]
            for layer in patch_gan.children():
                features.append(layer(features[-1]))
            outputs.append(features[1:])
        return outputs


def _patch_gan(inputs: int, width: int, layers: int) -> nn.Sequential:
    widths = [width * 2 ** min(level, 3) for level in range(layers + 1)]
    strides = [2] * (layers - 1) + [1]
    return nn.Sequential(
        nn.Sequential(nn.Conv2d(inputs, width, 4, 2, 2), nn.LeakyReLU(0.2)),
        *(
            nn.Sequential(nn.Conv2d(a, b, 4, stride, 2, bias=False), nn.InstanceNorm2d(b), nn.LeakyReLU(0.2))
            for (a, b), stride in zip(pairwise(widths), strides, strict=True)
        ),
        nn.Conv2d(widths[-1], 1, 4, 1, 2),
    )
