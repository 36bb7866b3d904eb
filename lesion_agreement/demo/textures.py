"""Random float32 fields of the demo's size, from which lesions and skin are made."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIZE = 256

Field = NDArray[np.float32]

Y, X = np.indices((SIZE, SIZE), dtype=np.float32)


def noise(rng: Generator, grain: float) -> Field:
    """Smooth noise with a spread near 1, whose features are about `grain` pixels wide."""
    cells = int(SIZE / grain) + 2
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC))


def blur(field: Field, sigma: float) -> Field:
    return np.asarray(cv2.GaussianBlur(field, (0, 0), sigma))


def ramp(field: Field, low: float, high: float) -> Field:
    """0 up to `low`, rising smoothly to 1 at `high`."""
    rise = np.clip((field - low) / (high - low), 0, 1)
    return np.asarray(rise * rise * (3 - 2 * rise), dtype=np.float32)


def mesh(rng: Generator, spacing: float) -> Field:
    """An uneven honeycomb: 1 on the walls, and 0 in holes that lie `spacing` pixels apart."""
    steps = np.arange(0, SIZE, spacing)
    centers = np.stack(np.meshgrid(steps, steps))
    centers[0, ::2] += spacing / 2
    x, y = (centers + rng.normal(0, spacing / 4, centers.shape)).astype(int) % SIZE
    outside = np.ones((SIZE, SIZE), np.uint8)
    outside[y, x] = 0
    return ramp(np.asarray(cv2.distanceTransform(outside, cv2.DIST_L2, 3)), 0.25 * spacing, 0.75 * spacing)


def spots(rng: Generator, count: int, radius: float) -> Field:
    """Soft dots of uneven size and strength, up to 1."""
    dots = np.zeros((SIZE, SIZE), np.float32)
    for x, y, size, strength in rng.uniform((0, 0, 0.3, 0.3), (SIZE, SIZE, 1, 1), (count, 4)).tolist():
        cv2.circle(dots, (int(x), int(y)), round(radius * size), strength, cv2.FILLED)
    return blur(dots, 0.3 + 0.3 * radius)
