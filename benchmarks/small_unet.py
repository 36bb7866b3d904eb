"""A U-Net of 160,000 weights, for `+model._target_`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class SmallUNet(nn.Module):
    def __init__(self, n_outputs: int = 1) -> None:
        super().__init__()
        steps = (16, 32), (32, 64), (64, 64)
        self.first = _layer(3, 16)
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in steps)
        self.up = nn.ModuleList(_layer(b, a) for a, b in ((32, 64), (16, 32), (16, 16)))
        self.head = nn.Conv2d(16, n_outputs, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.first(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for up in self.up:
            features = up(levels.pop() + interpolate(features, scale_factor=2))
        return self.head(features)
