"""A batch is a dictionary of tensors. This module imports no Lightning, which `predict` need not load."""

import numpy as np
import torch
from numpy.typing import ArrayLike

Batch = dict[str, torch.Tensor]


def stacked(**arrays: ArrayLike) -> Batch:
    """Copy each array, or list of equal arrays, into a tensor."""
    return {name: torch.from_numpy(np.array(values, order="C")) for name, values in arrays.items()}


def on_device(batch: Batch, device: torch.device | str) -> Batch:
    return {name: values.to(device) for name, values in batch.items()}
