"""A synthetic lesion on skin, with hair, as a dermoscope or a camera would show it."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lesion_agreement.demo.lesions import SIZE, Field, Lesion, Look, X, Y, noise, ramp

_PALEST_SKIN, _DARKEST = np.array([[230, 211, 212], [24, 19, 22]])
# How strongly melanin, blood and hair absorb red, green and blue.
_ABSORPTION = np.array([[0.65, 1.1, 1.5], [0.05, 0.8, 0.7], [1.0, 1.15, 1.25]])
# The frame is 4:3 squashed to a square, which makes the round field of view tall.
_OFF_AXIS = np.hypot(X - SIZE / 2, 0.75 * (Y - SIZE / 2)) / (SIZE / 2)


def photograph(rng: Generator, lesion: Lesion, look: Look) -> tuple[NDArray[np.uint8], Field]:
    """The pixels [H, W, 3], and how much hair covers each."""
    hair = _hair(rng, rng.geometric(0.12) if rng.random() < look.hair_share else 0)
    tone = rng.uniform(0.3, 0.65) if rng.random() < 0.22 else rng.uniform(0, 0.2)
    freckles = 0.15 * ramp(noise(rng, 6), 1.6, 3) + 0.015 * (noise(rng, 22) + noise(rng, 2.5))
    blood = rng.uniform(-0.06, 0.2) + 0.03 * noise(rng, 50) + rng.uniform(0, 0.3) * ramp(lesion.depth, -4, 9)
    absorbed = np.dstack([tone + freckles + lesion.melanin, blood, hair]) @ _ABSORPTION
    skin = _DARKEST + (_PALEST_SKIN - _DARKEST) * np.exp(-absorbed)
    light = rng.uniform(0.88, 1.12) * (1 - rng.uniform(0.02, 0.2) * _OFF_AXIS**2)
    if rng.random() < look.rim_share:
        light *= 1 - 0.96 * ramp(_OFF_AXIS - rng.uniform(0.98, 1.17), -0.13, 0.04)
    return np.asarray((skin * light[..., None] * look.light).clip(0, 255), np.uint8), hair


def _hair(rng: Generator, count: int) -> Field:
    """Curved strands that mostly lie one way."""
    canvas = np.zeros((SIZE, SIZE), np.uint8)
    combing, along = rng.uniform(0, 2 * np.pi), np.linspace(-1, 1, 40)
    for _ in range(count):
        heading = rng.normal(combing, 0.55) + rng.normal(0, 0.5) * along
        path = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0) * rng.uniform(2, 7)
        path += rng.uniform(0, SIZE, 2) - path.mean(axis=0)
        cv2.polylines(canvas, [(16 * path).astype(np.int32)], False, rng.uniform(40, 170), 1, cv2.LINE_AA, 4)
    return np.divide(canvas, 255, dtype=np.float32)
