"""Augmentation as one warp and one colour matrix, each a single pass over the pixels."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Pixels = NDArray[np.uint8]

GREY = np.array([0.299, 0.587, 0.114])
_SIDE = 0.65, 1.05  # of a standard view, as a share of the image's
_STRETCH = 1.5  # beyond 4/3, so that a square cut from a 4:3 photograph is a familiar sight
_JITTER = 0.15  # of brightness, contrast and saturation
_ZOOM = 1.25
_MID_GREY = 128


def colour_matrix(gains: ArrayLike, contrast: float, saturation: float, pivot: float) -> NDArray[np.float64]:
    """An affine map of RGB, [3, 4]. `gains` has one factor or three; contrast keeps the grey `pivot`."""
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) * GREY)
    return np.reshape(gains, (-1, 1)) * np.column_stack([mixing, np.full(3, (1 - contrast) * pivot)])


def random_window(pixels: Pixels, size: int, generator: Generator) -> Pixels:
    """A turned and stretched part of the image, in other colours."""
    sides = generator.uniform(*_SIDE) * _STRETCH ** (generator.uniform(-0.5, 0.5) * np.array([1, -1]))
    angle, mirror = generator.uniform(0, math.tau), generator.choice([-1, 1])
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * [mirror, 1]
    shift = generator.uniform(-0.5, 0.5, 2) * np.maximum(1 - sides, 0.1)
    view = window(pixels, size, sides[:, None] * turn, shift)

    brightness, contrast, saturation = generator.uniform(0.85, 1.15, 3)
    gains = brightness * generator.uniform(0.96, 1.04, 3)  # the camera's white balance
    matrix = colour_matrix(gains, contrast, saturation, float(GREY @ cv2.mean(view)[:3]))
    return cv2.transform(view, matrix)  # type: ignore[return-value]


def window(
    pixels: NDArray, size: int, axes: NDArray, shift: NDArray, mixing: int = cv2.INTER_LINEAR
) -> NDArray:
    """The view with these axes (columns) and this centre, both in sides of the image from its middle."""
    linear = axes * len(pixels) / size
    origin = (len(pixels) - 1) / 2 + shift * len(pixels) - linear.sum(1) * (size - 1) / 2
    return cv2.warpAffine(
        pixels,
        np.column_stack([linear, origin]),
        (size, size),
        flags=mixing | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )


def turn_and_zoom(generator: Generator, image: NDArray, *maps: NDArray) -> list[NDArray]:
    """Mirror, turn and zoom a square image with its maps, and jitter its colours. The centre stays put."""
    side, step = len(image), generator.choice([-1, 1])
    zoom = _ZOOM ** generator.uniform(-1, 1)
    motion = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, generator.uniform(0, 360), zoom)

    def moved(pixels: NDArray, mixing: int) -> NDArray:
        return cv2.warpAffine(pixels[::step], motion, (side, side), None, mixing, cv2.BORDER_REFLECT)

    jittered = cv2.transform(moved(image, cv2.INTER_LINEAR), mild_colours(generator))
    return [jittered, *(moved(each, cv2.INTER_NEAREST) for each in maps)]


def flip_and_turn(generator: Generator, *arrays: NDArray) -> list[NDArray]:
    """Mirror square arrays alike, and turn them by quarters. That blurs no fine texture."""
    turns, step = int(generator.integers(4)), generator.choice([-1, 1])
    return [np.rot90(each[::step], turns) for each in arrays]


def mild_colours(generator: Generator) -> NDArray:
    brightness, contrast, saturation = generator.uniform(1 - _JITTER, 1 + _JITTER, 3)
    return colour_matrix(brightness, contrast, saturation, _MID_GREY)
