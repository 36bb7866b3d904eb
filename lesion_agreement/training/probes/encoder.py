"""Any timm model as a frozen encoder, which gives one grid of features."""

import math
from copy import deepcopy
from functools import lru_cache
from hashlib import sha256
from typing import Any, Self

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from lesion_agreement.training.encoders import ImageNetwork, has_fixed_size
from lesion_agreement.training.layers import seeded, with_fast_layers

_LEVELS = 4
_STRIDE = 16  # of the grid, or the nearest that the model has


class FrozenEncoder(ImageNetwork):
    """uint8 images [B, S, S, 3] to features [B, G, G, C]: four evenly spaced levels, each normalised.

    Its matrices are rounded to float16 from the start, so that a checkpoint holds them in half the room.
    """

    def __init__(self, name: str, size: int, pretrained: bool = False) -> None:
        super().__init__()
        self.name = name
        with torch.device("meta"):
            offered = _create(name, None).feature_info.info
        count = min(_LEVELS, len(offered))
        # A transformer's blocks are spread over its depth. Of a pyramid, the coarsest stages are taken.
        step = len(offered) // count if len({level["reduction"] for level in offered}) == 1 else 1
        levels = tuple(range(len(offered) - 1, -1, -step))[:count][::-1]
        stride = min((offered[at]["reduction"] for at in levels), key=lambda s: abs(math.log(s / _STRIDE)))
        self.grid = max(1, round(size / stride))
        self.side = self.grid * stride  # a transformer would cut off the remainder
        self.model = deepcopy(_with_weights(name, self.side, pretrained, levels))
        self.channels: int = sum(self.model.feature_info.channels())
        self.scale_inputs_for(self.model.pretrained_cfg)
        with_fast_layers(self).requires_grad_(False).eval()
        for weights in self.parameters():
            weights.copy_(_as_stored(weights))
        self.register_state_dict_post_hook(_halve)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        levels = self.model(resized(self.scaled(images), self.side))
        if getattr(self.model, "output_fmt", "NCHW") == "NHWC":
            levels = [level.permute(0, 3, 1, 2) for level in levels]
        grids = [resized(level.float(), self.grid).permute(0, 2, 3, 1) for level in levels]
        return torch.cat([layer_norm(grid, grid.shape[-1:]) for grid in grids], -1)

    def digest(self) -> str:
        digest = sha256()
        for values in self.state_dict().values():
            digest.update(np.ascontiguousarray(values.cpu()).data)
        return digest.hexdigest()[:12]


def resized(planes: Tensor, side: int) -> Tensor:
    """[B, C, H, H] as [B, C, side, side]."""
    if planes.shape[-1] == side:
        return planes
    return interpolate(planes, (side, side), mode="bilinear", antialias=side < planes.shape[-1])


@lru_cache(maxsize=2)  # a sweep builds it several times for each run, and a copy is ten times as fast
def _with_weights(name: str, side: int, pretrained: bool, levels: tuple[int, ...]) -> Any:
    with seeded(0):
        return _create(name, side, pretrained=pretrained, out_indices=levels)


def _create(name: str, side: int | None, **options: Any) -> Any:
    if side and has_fixed_size(name):
        options["img_size"] = side
    return timm.create_model(name, features_only=True, **options)


def _as_stored(values: Tensor) -> Tensor:
    return values.half() if values.is_floating_point() and values.ndim > 1 else values


def _halve(encoder: nn.Module, state: dict[str, Tensor], prefix: str, _: object) -> None:
    for name, weights in encoder.named_parameters():
        state[prefix + name] = _as_stored(weights.detach())
