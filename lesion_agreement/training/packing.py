"""Faster inference on single images on x86 CPUs, with the same outputs."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


class _PackedConvolution(nn.Module):
    """`nn.Conv2d` rearranges its weights for oneDNN on every call. This does so once."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias
        self.layout = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
        self.packed: Tensor | None = None  # the best arrangement depends on the input's shape

    def forward(self, planes: Tensor) -> Tensor:
        if self.packed is None:
            self.packed = torch.ops.mkldnn._reorder_convolution_weight(
                self.weight, *self.layout, planes.shape
            )
        return torch.ops.mkldnn._convolution_pointwise(
            planes, self.packed, self.bias, *self.layout, "none", [], None
        )


def packed_for_cpu(network: Network) -> Network:
    """A copy that only infers, or the network itself on other processors."""
    if not (
        torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    ):
        return network
    network = deepcopy(network, {id(weights): weights for weights in network.parameters()})  # shares them
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            network.set_submodule(name, _PackedConvolution(layer))
    return network
