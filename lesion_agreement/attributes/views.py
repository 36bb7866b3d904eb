"""Random views of an image: augmentation in training, and replicas at test time."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lesion_agreement.training.colours import colour_matrix

_JITTER = 0.15  # of brightness, contrast and saturation
_ZOOM = 1.25
_MID_GREY = 128


class Replica(NamedTuple):
    """A test view. The default is the image as it is."""

    mirrored_axes: tuple[int, ...] = ()
    colours: NDArray | None = None

    def mirror(self, batch: Tensor) -> Tensor:
        """[B, H, W, ...]."""
        return batch.flip(self.mirrored_axes) if self.mirrored_axes else batch

    def show(self, images: Tensor) -> Tensor:
        """Levels from 0 to 255, [B, H, W, 3]."""
        if self.colours is not None:
            matrix = torch.as_tensor(self.colours, dtype=torch.float32, device=images.device)
            images = (images.float() @ matrix[:, :3].T + matrix[:, 3]).clamp(0, 255)
        return self.mirror(images)


def draw_replicas(count: int, seed: int) -> list[Replica]:
    """Random flips and colours, alike for every image. A count of 0 gives the plain image."""
    generator = np.random.default_rng(seed)
    return [
        Replica(tuple(axis for axis in (1, 2) if generator.random() < 0.5), _colours(generator))
        for _ in range(count)
    ] or [Replica()]


def augment(generator: np.random.Generator, image: NDArray, *maps: NDArray) -> list[NDArray]:
    """Mirror, turn and zoom a square image with its maps, and jitter its colours. The centre stays put."""
    side, step = len(image), generator.choice([-1, 1])
    zoom = _ZOOM ** generator.uniform(-1, 1)
    motion = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, generator.uniform(0, 360), zoom)

    def moved(pixels: NDArray, mixing: int) -> NDArray:
        return cv2.warpAffine(pixels[::step], motion, (side, side), None, mixing, cv2.BORDER_REFLECT)

    jittered = cv2.transform(moved(image, cv2.INTER_LINEAR), _colours(generator))
    return [jittered, *(moved(each, cv2.INTER_NEAREST) for each in maps)]


def _colours(generator: np.random.Generator) -> NDArray:
    brightness, contrast, saturation = generator.uniform(1 - _JITTER, 1 + _JITTER, 3)
    return colour_matrix(brightness, contrast, saturation, _MID_GREY)
