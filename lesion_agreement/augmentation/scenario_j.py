"""RECOD Titans' augmentation on uint8 images. Each step means what torchvision's of that name does."""

import math
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lesion_agreement.augmentation.warps import Pixels

_AREA, _RATIO, _CROP_ATTEMPTS = (0.4, 1.0), 4 / 3, 10
_ROTATION, _SHEAR, _SCALE = 90, 20, (0.8, 1.2)
_JITTER, _HUE = 0.3, 0.1


def scenario_j(pixels: Pixels, aspect: float, size: int, generator: Generator) -> Pixels:
    """`pixels` [S, S, 3] is a photograph of this `aspect` (width over height), squashed."""
    left, top, right, bottom = np.rint(draw_crop(aspect, generator) * len(pixels)).astype(int)
    crop = pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
    view = affine(
        cast(Pixels, cv2.resize(crop, (size, size))),
        angle=generator.uniform(-_ROTATION, _ROTATION),
        shear=generator.uniform(-_SHEAR, _SHEAR),
        scale=generator.uniform(*_SCALE),
    )
    for axis in np.flatnonzero(generator.random(2) < 0.5):
        view = cast(Pixels, cv2.flip(view, int(axis)))
    amounts = [*generator.uniform(1 - _JITTER, 1 + _JITTER, 3), generator.uniform(-_HUE, _HUE)]
    for step in generator.permutation(4):
        view = (adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue)[step](view, amounts[step])
    return view


def draw_crop(aspect: float, generator: Generator) -> NDArray[np.float64]:
    """`RandomResizedCrop`'s box: left, top, right and bottom, as shares of the width and the height."""
    for _ in range(_CROP_ATTEMPTS):
        area, ratio = generator.uniform(*_AREA), _RATIO ** generator.uniform(-1, 1) / aspect
        sides = np.sqrt([area * ratio, area / ratio])
        if sides.max() <= 1:
            corner = generator.random(2) * (1 - sides)
            return np.concatenate([corner, corner + sides])
    sides = np.minimum(1, [_RATIO / aspect, _RATIO * aspect])
    return np.concatenate([1 - sides, 1 + sides]) / 2


def affine(pixels: Pixels, angle: float, shear: float, scale: float) -> Pixels:
    """About the centre, in degrees, with mirrored borders."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    linear = scale * np.array([[cos, -sin], [sin, cos]]) @ [[1, -math.tan(math.radians(shear))], [0, 1]]
    centre = np.full(2, (len(pixels) - 1) / 2)
    matrix = np.column_stack([linear, centre - linear @ centre])
    return cast(Pixels, cv2.warpAffine(pixels, matrix, pixels.shape[:2], borderMode=cv2.BORDER_REFLECT))


def adjust_brightness(pixels: Pixels, factor: float) -> Pixels:
    return cast(Pixels, cv2.convertScaleAbs(pixels, alpha=factor))


def adjust_contrast(pixels: Pixels, factor: float) -> Pixels:
    grey = cv2.mean(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[0]
    return cast(Pixels, cv2.addWeighted(pixels, factor, pixels, 0, (1 - factor) * grey))


def adjust_saturation(pixels: Pixels, factor: float) -> Pixels:
    grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cast(Pixels, cv2.addWeighted(pixels, factor, grey, 1 - factor, 0))


def adjust_hue(pixels: Pixels, turns: float) -> Pixels:
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += np.uint8(round(256 * turns) % 256)  # wraps around, as hue does
    return cast(Pixels, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL))
