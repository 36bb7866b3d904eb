"""The views of an image whose predictions are averaged at test time."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lesion_agreement.augmentation.warps import mild_colours


class Replica(NamedTuple):
    """A test view. The default is the image as it is."""

    mirrored_axes: tuple[int, ...] = ()
    colours: NDArray | None = None
    transposed: bool = False

    def move(self, batch: Tensor) -> Tensor:
        """[B, H, W, ...]. Unless it is transposed, a second call moves it back."""
        batch = batch.transpose(1, 2) if self.transposed else batch
        return batch.flip(self.mirrored_axes) if self.mirrored_axes else batch

    def show(self, images: Tensor) -> Tensor:
        """Levels from 0 to 255, [B, H, W, 3]."""
        if self.colours is not None:
            matrix = torch.as_tensor(self.colours, dtype=torch.float32, device=images.device)
            images = (images.float() @ matrix[:, :3].T + matrix[:, 3]).clamp(0, 255)
        return self.move(images)


FLIPS = tuple(map(Replica, ((), (1,), (2,), (1, 2))))
_TURNS = tuple(flip._replace(transposed=True) for flip in FLIPS)
# Of a square. Half a turn comes second, so that any even number of views favours no side.
SYMMETRIES = FLIPS[0], FLIPS[3], _TURNS[1], _TURNS[2], FLIPS[2], FLIPS[1], _TURNS[3], _TURNS[0]


def draw_replicas(count: int, seed: int) -> list[Replica]:
    """Random flips and colours, alike for every image. A count of 0 gives the plain image."""
    generator = np.random.default_rng(seed)
    return [
        Replica(tuple(axis for axis in (1, 2) if generator.random() < 0.5), mild_colours(generator))
        for _ in range(count)
    ] or [Replica()]
