"""A synthetic lesion's shape and pigment, and the random fields of which it and its skin are made."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIZE = 256
Y, X = np.indices((SIZE, SIZE), dtype=np.float32)

Field = NDArray[np.float32]


class Look(NamedTuple):
    """A set's lesions and equipment. Shares are of images."""

    radius: tuple[float, float]  # the range to draw a lesion's from, in pixels
    light: tuple[float, float, float]  # factors on red, green and blue
    halo_share: float  # a dark core in a faint halo, which annotators disagree on
    hair_share: float
    rim_share: float  # the dark rim of the dermoscope's tube


class Lesion(NamedTuple):
    depth: Field  # roughly the pixels inside the border; negative outside
    core_depth: Field  # the same without the faint halo, if there is one
    radius: float
    melanin: Field


def grow_lesion(rng: Generator, look: Look) -> Lesion:
    has_halo, radius = rng.random() < look.halo_share, rng.uniform(*look.radius)
    center = SIZE / 2 + rng.uniform(-1, 1, 2) * min(26, 0.3 * (SIZE / 2 - radius))
    depth = _blob(rng, center, radius)
    core_depth = _blob(rng, center, radius * rng.uniform(0.33, 0.48)) if has_halo else depth
    halo = rng.uniform(0.26, 0.38) * ramp(depth + noise(rng, 8), -6, 12)
    core = (0.4 + rng.random() ** 1.6) * ramp(core_depth + noise(rng, 8), -8, rng.uniform(10, 30))
    mottling = np.exp(0.2 * noise(rng, 30) + 0.12 * noise(rng, 9) + 0.1 * noise(rng, 3.5))
    return Lesion(depth, core_depth, radius, (halo + core) * mottling)


def _blob(rng: Generator, center: np.ndarray, radius: float) -> Field:
    """The depth inside an ellipse with lobes and a ragged edge."""
    angle, stretch, irregularity = rng.uniform((0, 1, 0.4), (np.pi, 1.28, 1.2)).tolist()
    turned = (X - center[0] + 1j * (Y - center[1])) * np.exp(-1j * angle)
    distance = np.hypot(turned.real / stretch, turned.imag * stretch).astype(np.float32)
    lobes = radius * (0.11 * noise(rng, 0.8 * radius) + 0.06 * noise(rng, 0.3 * radius))
    return radius - distance + irregularity * (lobes + 2.2 * noise(rng, 6)) + 0.9 * noise(rng, 2.5)


def noise(rng: Generator, grain: float) -> Field:
    """Smooth noise with a spread near 1, whose features are about `grain` pixels wide."""
    cells = int(SIZE / grain) + 2
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC))


def ramp(field: NDArray, low: float, high: float) -> Field:
    """0 up to `low`, rising smoothly to 1 at `high`."""
    rise = np.clip((field - low) / (high - low), 0, 1)
    return np.asarray(rise * rise * (3 - 2 * rise), dtype=np.float32)
