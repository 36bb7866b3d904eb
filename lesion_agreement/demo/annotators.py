"""Simulated annotators, who work in the three styles of the ISIC Archive's masks."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lesion_agreement.demo.lesions import SIZE, Field, Lesion, blur, noise
from lesion_agreement.masks.conditioning import Mask

Tool = Literal["polygon", "flood_fill", "smooth_outline"]
Annotation = tuple[str, Tool, Mask]  # who drew it, and with what


class _Annotator(NamedTuple):
    name: str
    tool: Tool
    margin: float  # the habit of drawing outside the border, in pixels
    halo_chance: float  # of counting a faint halo as lesion


_PANEL = (
    _Annotator("simulated_1", "polygon", margin=5, halo_chance=0.9),
    _Annotator("simulated_2", "polygon", margin=14, halo_chance=1),
    _Annotator("simulated_3", "flood_fill", margin=-1, halo_chance=0.1),
    _Annotator("simulated_4", "flood_fill", margin=-3, halo_chance=0),
    _Annotator("simulated_5", "smooth_outline", margin=1, halo_chance=0.15),
    _Annotator("simulated_6", "smooth_outline", margin=7, halo_chance=0.9),
)


def annotate(rng: Generator, lesion: Lesion, hair: Field) -> list[Annotation]:
    """The masks of two to four annotators, who differ a little on every border and a lot on a faint halo."""
    count = rng.choice([2, 3, 4], p=[0.6, 0.28, 0.12])
    annotations = []
    for index in sorted(rng.choice(len(_PANEL), count, replace=False)):
        annotator = _PANEL[index]
        depth = lesion.depth
        if lesion.core_depth is not None and rng.random() >= annotator.halo_chance:
            depth = lesion.core_depth
        depth = depth + (annotator.margin + rng.normal(0, 2))
        if annotator.tool == "polygon":
            mask = _polygon(rng, depth)
        elif annotator.tool == "flood_fill":
            mask = _flood_fill(rng, depth, hair)
        else:
            mask = _smooth_outline(rng, depth)
        annotations.append((annotator.name, annotator.tool, mask))
    return annotations


def reference_annotation(rng: Generator, lesion: Lesion) -> Annotation:
    """A careful outline of the whole lesion, halo included, for the test sets."""
    return "simulated_reference", "smooth_outline", _smooth_outline(rng, lesion.depth + 4)


def _polygon(rng: Generator, depth: Field) -> Mask:
    """Straight lines between clicks, which pass over the lesion's bays."""
    border = _largest_contour(blur(depth, 3) > -1)
    clicks = rng.integers(10, 24)
    places = (np.arange(clicks) + rng.uniform(0, 0.7, clicks)) * len(border) / clicks
    corners = border[places.astype(int)] + rng.normal(0, 1.3, (clicks, 1, 2))
    return _filled(corners.round().astype(np.int32))


def _flood_fill(rng: Generator, depth: Field, hair: Field) -> Mask:
    """A ragged region that runs out along dark hairs, and now and then keeps its holes."""
    wet = depth + 1.6 * noise(rng, 2) + 1.2 * noise(rng, 5) + 30 * hair > 0
    region = _filled(_largest_contour(wet))
    if rng.random() < 0.3:
        region &= wet & (noise(rng, 4) + 0.7 * noise(rng, 25) < 2.4)
    return region


def _smooth_outline(rng: Generator, depth: Field) -> Mask:
    return _filled(_largest_contour(blur(depth, 4) + 1.5 * noise(rng, 40) > 0))


def _largest_contour(region: Mask) -> np.ndarray:
    contours, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=cv2.contourArea)


def _filled(contour: np.ndarray) -> Mask:
    return cv2.fillPoly(np.zeros((SIZE, SIZE), np.uint8), [contour], 1).astype(bool)
