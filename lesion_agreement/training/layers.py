"""Layers that the tasks' networks share, and what makes them faster, safe on a GPU, or frozen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.functional import avg_pool2d, conv2d
from torch.overrides import TorchFunctionMode

from lesion_agreement.errors import UserError
from lesion_agreement.runs.settings import NetworkSettings
from lesion_agreement.training.checkpoints import Network


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    """Make a padded convolution with its batch normalisation and ReLU."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Give the layers made within it the same random weights every time, and disturb no other draw."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


class Linear(nn.Linear):
    """Up to twice as fast on AMD's CPUs with AVX-512, which oneDNN uses there and MKL does not."""

    pays = torch.backends.cpu.get_cpu_capability() == "AVX512"  # without it, MKL is the faster

    def forward(self, inputs: Tensor) -> Tensor:
        # oneDNN has bfloat16 already, and an exported graph is better off with plain products.
        if not (self.pays and inputs.is_cpu) or torch.is_autocast_enabled("cpu") or is_compiling():
            return super().forward(inputs)
        planes = inputs.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        # Dilation does nothing to a 1x1 kernel, but without it PyTorch hands one thread's work to MKL.
        planes = conv2d(planes, self.weight[..., None, None], self.bias, dilation=2)
        return planes.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], self.out_features)


def with_fast_layers(network: Network) -> Network:
    """Make the network channels-last and give it our `Linear`. Its function and weights stay the same."""
    for layer in network.modules():
        if type(layer) is nn.Linear and torch.backends.mkldnn.is_available():
            layer.__class__ = Linear
    return network.to(memory_format=torch.channels_last)


class SafePooling(TorchFunctionMode):
    """Hands padded average pooling its input channels-first, from a layer or a function alike.

    On CUDA, its gradients are wrong in channels-last (pytorch/pytorch#188344).
    """

    was_needed = False

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is avg_pool2d and (args[3] if len(args) > 3 else kwargs.get("padding", 0)) not in (0, (0, 0)):
            self.was_needed = True
            args = args[0].contiguous(), *args[1:]
        return func(*args, **kwargs)

    def guard(self, network: nn.Module) -> None:
        """Apply to each of the network's forward passes."""

        def enter(*_: Any) -> None:
            self.__enter__()

        network.register_forward_pre_hook(enter)
        network.register_forward_hook(lambda *_: self.__exit__(None, None, None), always_call=True)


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
        for layer in [*layers[: layers.index(last)], *last.modules()]:
            for weights in layer.parameters(recurse=False):
                weights.requires_grad_(False)
    if model.frozen_depthwise:
        for layer in encoder.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1:
                layer.requires_grad_(False)
