"""The views of an image that the network sees. Every draw comes from the generator that the caller passes."""

import math
import zlib
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lesion_agreement.diagnosis.scenario_j import Pixels, scenario_j
from lesion_agreement.diagnosis.settings import Augmentation
from lesion_agreement.training.colours import GREY, colour_matrix

_SYMMETRIES = 8  # of a square
_SIDE = 0.65, 1.05  # of a standard view, as a share of the image's
_STRETCH = 1.5  # beyond 4/3, so that a square cut from a 4:3 photograph is a familiar sight
_TEST_SIDE = 0.9  # shows lesions at about the size that they had in training


class Photograph(NamedTuple):
    pixels: Pixels  # [S, S, 3], squashed
    aspect: float  # width over height, before that


class Views(NamedTuple):
    """Makes uint8 [size, size, 3] views."""

    augmentation: Augmentation
    size: int

    def random(self, photograph: Photograph, generator: Generator) -> Pixels:
        if self.augmentation == "scenario_j":
            return scenario_j(*photograph, self.size, generator)
        if self.augmentation == "standard":
            return _standard(photograph.pixels, self.size, generator)
        return self._plain(photograph.pixels)

    def replica(self, photograph: Photograph, number: int | None, seed: int = 0) -> Pixels:
        """A test view, or for None the plain one. It depends on the pixels, not on their name or place."""
        pixels = photograph.pixels
        if number is None:
            return self._plain(pixels)
        if self.augmentation != "scenario_j" and number < _SYMMETRIES:
            # Half a turn comes second, so that any even number of views favours no side.
            turned = np.rot90(self._plain(pixels), (0, 2, 1, 3)[number % 4])
            return turned[:, ::-1] if number >= 4 else turned
        generator = np.random.default_rng([seed, number, zlib.crc32(np.ascontiguousarray(pixels).data)])
        if self.augmentation == "scenario_j":
            return self.random(photograph, generator)
        return _standard(pixels, self.size, generator)

    def _plain(self, pixels: Pixels) -> Pixels:
        side = _TEST_SIDE if self.augmentation == "standard" else 1
        return _window(pixels, self.size, side * np.eye(2), np.zeros(2))


def _standard(pixels: Pixels, size: int, generator: Generator) -> Pixels:
    """One warp and one colour matrix."""
    sides = generator.uniform(*_SIDE) * _STRETCH ** (generator.uniform(-0.5, 0.5) * np.array([1, -1]))
    angle, mirror = generator.uniform(0, math.tau), generator.choice([-1, 1])
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * [mirror, 1]
    shift = generator.uniform(-0.5, 0.5, 2) * np.maximum(1 - sides, 0.1)
    view = _window(pixels, size, sides[:, None] * turn, shift)

    brightness, contrast, saturation = generator.uniform(0.85, 1.15, 3)
    gains = brightness * generator.uniform(0.96, 1.04, 3)  # the camera's white balance
    matrix = colour_matrix(gains, contrast, saturation, float(GREY @ cv2.mean(view)[:3]))
    return cv2.transform(view, matrix)  # type: ignore[return-value]


def _window(pixels: Pixels, size: int, axes: np.ndarray, shift: np.ndarray) -> Pixels:
    """The view with these axes (columns) and this centre, both in sides of the image from its middle."""
    linear = axes * len(pixels) / size
    origin = (len(pixels) - 1) / 2 + shift * len(pixels) - linear.sum(1) * (size - 1) / 2
    return cv2.warpAffine(  # type: ignore[return-value]
        pixels,
        np.column_stack([linear, origin]),
        (size, size),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )
