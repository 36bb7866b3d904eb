"""What makes a training step cheaper on a CPU: a faster linear layer, and weights that do not learn."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from lesion_agreement.errors import UserError
from lesion_agreement.runs.settings import NetworkSettings

Network = TypeVar("Network", bound=nn.Module)


class Linear(nn.Linear):
    """Up to twice as fast on AMD's CPUs, whose widest instructions oneDNN uses and MKL does not."""

    def forward(self, inputs: Tensor) -> Tensor:
        # oneDNN has bfloat16 already, and an exported graph is better off with plain products.
        if not inputs.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
            return super().forward(inputs)
        planes = inputs.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        # Dilation does nothing to a 1x1 kernel, but without it PyTorch hands one thread's work to MKL.
        planes = conv2d(planes, self.weight[..., None, None], self.bias, dilation=2)
        return planes.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], self.out_features)


def with_fast_layers(network: Network) -> Network:
    """The same function and weights, channels-last and with our `Linear`."""
    for layer in network.modules():
        if type(layer) is nn.Linear and torch.backends.mkldnn.is_available():
            layer.__class__ = Linear
    return network.to(memory_format=torch.channels_last)


def freeze(encoder: nn.Module, model: NetworkSettings) -> None:
    """Spare a timm model's backward pass its dearest parts: the first stages, and the depthwise kernels."""
    if model.frozen_stages:
        # As a feature extractor, timm's model has `stages_0` for `stages.0`.
        named = {name.replace("_", "."): layer for name, layer in encoder.named_modules()}
        names = [stage["module"].replace("_", ".") for stage in getattr(encoder, "feature_info", [])]
        stages = [named[name] for name in names if name in named]
        if len(stages) < model.frozen_stages:
            raise UserError(
                f"model.frozen_stages={model.frozen_stages}, but model.encoder={model.encoder} has "
                f"{len(stages)} stages that can be frozen. Lower it."
            )
        layers, last = list(encoder.modules()), stages[model.frozen_stages - 1]
        for layer in [*layers[1 : layers.index(last)], *last.modules()]:
            for weights in layer.parameters(recurse=False):
                weights.requires_grad_(False)
    if model.frozen_depthwise:
        for layer in encoder.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1:
                layer.requires_grad_(False)
