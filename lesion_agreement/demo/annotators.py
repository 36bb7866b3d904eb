"""Simulated annotators, who work in the three styles of the ISIC Archive's masks."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lesion_agreement.demo.lesions import SIZE, Field, Lesion, noise
from lesion_agreement.masks.conditioning import Mask


class Annotator(NamedTuple):
    name: str
    tool: Literal["polygon", "flood_fill", "smooth_outline"]
    margin: float  # the habit of drawing outside the border, in pixels
    halo_chance: float  # of counting a faint halo as lesion

    def draw(self, rng: Generator, lesion: Lesion, hair: Field) -> Mask:
        """Annotators differ a little on every border, and a lot on a faint halo."""
        depth = lesion.depth if rng.random() < self.halo_chance else lesion.core_depth
        depth = depth + rng.normal(self.margin, 2)
        if self.tool == "flood_fill":  # it is ragged, runs out along dark hairs, and may leave holes
            holes = noise(rng, 4) + 0.7 * noise(rng, 25) > (2.4 if rng.random() < 0.3 else np.inf)
            return _filled(_border(depth + 1.6 * noise(rng, 2) + 1.2 * noise(rng, 5) + 30 * hair)) & ~holes
        border = _border(cv2.GaussianBlur(depth, (0, 0), 4) + 1.5 * noise(rng, 40))
        return _filled(border[:: len(border) // rng.integers(10, 24)] if self.tool == "polygon" else border)


PANEL = (
    Annotator("simulated_1", "polygon", margin=4, halo_chance=0.9),
    Annotator("simulated_2", "polygon", margin=12, halo_chance=1),
    Annotator("simulated_3", "flood_fill", margin=-1, halo_chance=0.1),
    Annotator("simulated_4", "flood_fill", margin=-3, halo_chance=0),
    Annotator("simulated_5", "smooth_outline", margin=1, halo_chance=0.15),
    Annotator("simulated_6", "smooth_outline", margin=7, halo_chance=0.9),
)
REFERENCE = Annotator("simulated_reference", "smooth_outline", margin=4, halo_chance=1)  # of the test sets


def _border(depth: np.ndarray) -> np.ndarray:
    """The points around the largest region of positive depth."""
    contours, _ = cv2.findContours((depth > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=cv2.contourArea)


def _filled(border: np.ndarray) -> Mask:
    return cv2.fillPoly(np.zeros((SIZE, SIZE), np.uint8), [np.ascontiguousarray(border)], 1).astype(bool)
