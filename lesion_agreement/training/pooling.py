"""On CUDA, padded average pooling has wrong gradients in channels-last (pytorch/pytorch#188344)."""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn.functional import avg_pool2d
from torch.overrides import TorchFunctionMode


class SafePooling(TorchFunctionMode):
    """Within it, such pooling gets its input channels-first, from a layer or a function alike."""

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
