"""The views of an image that the network sees. Every draw comes from the generator that the caller passes."""

import zlib
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator

from lesion_agreement.augmentation.scenario_j import scenario_j
from lesion_agreement.augmentation.views import SYMMETRIES
from lesion_agreement.augmentation.warps import Pixels, random_window, window
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.diagnosis.settings import Augmentation

_TEST_SIDE = 0.9  # shows lesions at about the size that they had in training


class Photograph(NamedTuple):
    pixels: Pixels  # [S, S, 3], squashed
    aspect: float  # width over height, before that


class Photographs:
    """A data set's cached images, by row."""

    def __init__(self, data: Dataset) -> None:
        self.pixels, self.aspects = data.pixels(), (data.images["width"] / data.images["height"]).tolist()

    def __getitem__(self, row: int) -> Photograph:
        return Photograph(self.pixels[row], self.aspects[row])


class Views(NamedTuple):
    """Makes uint8 [size, size, 3] views."""

    augmentation: Augmentation
    size: int

    def random(self, photograph: Photograph, generator: Generator) -> Pixels:
        if self.augmentation == "scenario_j":
            return scenario_j(*photograph, self.size, generator)
        if self.augmentation == "standard":
            return random_window(photograph.pixels, self.size, generator)
        return self._plain(photograph.pixels)

    def replica(self, photograph: Photograph, number: int | None, seed: int = 0) -> Pixels:
        """A test view, or for None the plain one. It depends on the pixels, not on their name or place."""
        pixels = photograph.pixels
        if number is None:
            return self._plain(pixels)
        if self.augmentation != "scenario_j" and number < len(SYMMETRIES):
            return SYMMETRIES[number].move(torch.from_numpy(self._plain(pixels))[None])[0].numpy()
        generator = np.random.default_rng([seed, number, zlib.crc32(np.ascontiguousarray(pixels).data)])
        if self.augmentation == "scenario_j":
            return self.random(photograph, generator)
        return random_window(pixels, self.size, generator)

    def _plain(self, pixels: Pixels) -> Pixels:
        side = _TEST_SIDE if self.augmentation == "standard" else 1
        return window(pixels, self.size, side * np.eye(2), np.zeros(2))
