"""FusionNet (Quan et al., 2016): a U-shaped network that is residual throughout, with skips added."""

from itertools import pairwise

from torch import Tensor, nn

from lesion_agreement.training.layers import convolution

_LEVELS = 4


class _Level(nn.Module):
    """A convolution, a residual block of three, and a convolution."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first = convolution(inputs, width)
        self.residual = nn.Sequential(*(convolution(width, width) for _ in range(3)))
        self.last = convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        features = self.first(features)
        return self.last(features + self.residual(features))


class FusionNet(nn.Module):
    """Images [B, 3, S, S] to logits [B, outputs, S, S]. The widths double from `width` to 16 times it."""

    def __init__(self, width: int, outputs: int = 1) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(_LEVELS + 1)]
        *down, bridge = (_Level(*ends) for ends in pairwise([3, *widths]))
        self.down, self.bridge = nn.ModuleList(down), bridge
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in widths[-2::-1])
        self.up = nn.ModuleList(_Level(w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(width, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            skips.append(level(features))
            features = nn.functional.max_pool2d(skips[-1], 2)
        features = self.bridge(features)
        for enlarge, level in zip(self.enlarge, self.up, strict=True):
            features = level(enlarge(features) + skips.pop())
        return self.head(features)
