"""A batch is a dictionary of tensors. This module imports no Lightning, which `predict` need not load."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

Batch = dict[str, torch.Tensor]
Item = TypeVar("Item")


def stacked(**arrays: ArrayLike) -> Batch:
    """Copy each array, or list of equal arrays, into a tensor."""
    return {name: torch.from_numpy(np.array(values, order="C")) for name, values in arrays.items()}


def on_device(batch: Batch, device: torch.device | str) -> Batch:
    return {name: values.to(device) for name, values in batch.items()}


def in_batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def filled_up(batch: Sequence[Item], size: int) -> list[Item]:
    """Repeat the last item up to `size`.

    Libraries choose their kernels by the batch's shape, so only one shape rounds alike for every image.
    """
    return [*batch, *[batch[-1]] * (size - len(batch))]
