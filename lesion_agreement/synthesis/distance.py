"""How far two sets of images lie apart in a fixed network's features."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from lesion_agreement.training.encoders import ImageNetwork
from lesion_agreement.training.layers import seeded

Features = NDArray[np.float64]

_BATCH = 32
_KERNEL_ROWS = 1024


class FeatureNetwork(ImageNetwork):
    """uint8 images [B, S, S, 3] to a timm network's pooled features [B, D]."""

    def __init__(self, encoder: str, pretrained: bool) -> None:
        super().__init__()
        with seeded(0):  # random weights must be the same for all runs
            self.body = timm.create_model(encoder, pretrained=pretrained, num_classes=0)
        self.scale_inputs_for(self.body.pretrained_cfg)  # type: ignore[arg-type]

    def forward(self, images: Tensor) -> Tensor:
        return self.body(self.scaled(images))

    @torch.no_grad()
    def features(self, images: Iterable[NDArray[np.uint8]], size: int) -> Features:
        """[n, D] for images of any shape, each squashed to `size`."""
        self.eval()
        squares = (np.asarray(Image.fromarray(image).resize((size, size))) for image in images)
        parts = []
        while batch := list(islice(squares, _BATCH)):
            parts.append(self(torch.from_numpy(np.stack(batch)).to(self.mean.device)).double().cpu().numpy())
        return np.concatenate(parts)


def kernel_distance(first: Features, second: Features) -> float:
    """The unbiased squared maximum mean discrepancy under the kernel (x . y / D + 1) ** 3.

    Its expectation does not depend on the sets' sizes, and is 0 for one distribution, so a value can be
    negative. Rows of equal number are never compared: a twin resembles its own source more than a sample
    of its kind would. NaN where a set has fewer than two rows.
    """
    if min(len(first), len(second)) < 2:
        return float("nan")
    return _mean_kernel(first, first) + _mean_kernel(second, second) - 2 * _mean_kernel(first, second)


def _mean_kernel(first: Features, second: Features) -> float:
    total = 0.0
    for start in range(0, len(first), _KERNEL_ROWS):
        kernel = (first[start : start + _KERNEL_ROWS] @ second.T / first.shape[1] + 1) ** 3
        total += kernel.sum() - kernel.trace(start)
    return total / (len(first) * len(second) - min(len(first), len(second)))
