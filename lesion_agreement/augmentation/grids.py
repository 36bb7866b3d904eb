"""Augmentation of cached features, which are moved as if they were pixels. The encoder need not run again."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import affine_grid, embedding_bag

_ZOOM, _SHIFT = 1.4, 0.07


def draw_motions(count: int, generator: np.random.Generator) -> NDArray[np.float32]:
    """Draw mirrorings, turns, zooms and shifts, as the matrices [count, 2, 3] of torch's `affine_grid`."""
    zooms, angles = _ZOOM ** generator.uniform(-1, 1, count), generator.uniform(0, 2 * np.pi, count)
    cos, sin, mirror = zooms * np.cos(angles), zooms * np.sin(angles), generator.choice([-1, 1], count)
    x, y = generator.normal(0, _SHIFT, (2, count))
    return np.array([[mirror * cos, -sin, x], [mirror * sin, cos, y]], np.float32).transpose(2, 0, 1)


def moved(squares: Tensor, motions: NDArray[np.float32]) -> Tensor:
    """Resample [B, S, S, ...] as `grid_sample` does, which is many times slower on so many channels."""
    count, side = squares.shape[:2]
    points = affine_grid(torch.from_numpy(motions), [count, 1, side, side], align_corners=False)
    points = ((points[..., None, :] + 1) * side / 2 - 0.5).clamp(0, side - 1)
    corners = points.floor() + torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    weights = (1 - (corners - points).abs()).prod(-1).view(-1, 4)
    x, y = corners.clamp(max=side - 1).long().unbind(-1)
    places = (torch.arange(count).view(-1, 1, 1, 1) * side + y) * side + x
    cells = squares.reshape(count * side * side, -1).half()
    mixed = embedding_bag(places.view(-1, 4), cells, per_sample_weights=weights.half(), mode="sum")
    return (mixed if squares.is_floating_point() else mixed.round()).to(squares.dtype).view(squares.shape)
