"""A synthetic lesion's shape and pigments, and the random fields of which it and its skin are made."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIZE = 256

Field = NDArray[np.float32]

Y, X = np.indices((SIZE, SIZE), dtype=np.float32)


@dataclass(frozen=True)
class Look:
    """A set's equipment and lesions. Pairs are ranges to draw from, and shares are of images."""

    radius: tuple[float, float]  # of the lesion, in pixels
    exposure: tuple[float, float]
    halo_share: float  # a dark core in a faint halo, which annotators disagree on
    hair_share: float
    rim_share: float  # the dark rim of the dermoscope's tube
    contact: bool = True  # a glass plate with fluid shows the pigment network


@dataclass(frozen=True)
class Lesion:
    depth: Field  # roughly the pixels inside the border; negative outside
    core_depth: Field | None  # the same for the dark core of a lesion with a faint halo
    radius: float
    melanin: Field
    blood: Field
    veil: Field  # the opacity of the blue-white veil


def grow_lesion(rng: Generator, look: Look) -> Lesion:
    has_halo = rng.random() < look.halo_share
    radius = rng.uniform(*look.radius)
    center = SIZE / 2 + rng.uniform(-1, 1, 2) * min(26, 0.3 * (SIZE / 2 - radius))
    depth = _blob(rng, center, radius)
    softness = rng.uniform(6, 10 + 0.3 * radius)
    body = ramp(depth + 0.12 * softness * noise(rng, 8), -0.5 * softness, softness)
    darkness = 0.45 + rng.random() ** 1.6

    core_depth = None
    if has_halo:
        core_radius = radius * rng.uniform(0.33, 0.48)
        core_depth = _blob(rng, center + rng.uniform(-0.22, 0.22, 2) * radius, core_radius)
        pigment = rng.uniform(0.26, 0.38) * body + (0.3 + darkness) * ramp(core_depth, -9, 12)
    else:
        blotch = ramp(depth / radius + 0.22 * noise(rng, 0.55 * radius), 0.25, 0.9)
        # A negative weight clears the middle, as regression does.
        pigment = darkness * body * (1 + rng.uniform(-0.45, 1.3) * blotch)

    has_veil = not has_halo and rng.random() < 0.2
    veil = ramp(depth / radius + 0.2 * noise(rng, 30) + 0.08 * noise(rng, 7), 0.1, 1.1) * (0.42 * has_veil)
    blood = body * rng.uniform(0, 0.65) ** 2 * (1 + 0.3 * noise(rng, 20))
    return Lesion(depth, core_depth, radius, pigment * _pattern(rng, look), blood, veil)


def _blob(rng: Generator, center: np.ndarray, radius: float) -> Field:
    """The depth inside an ellipse with lobes and a ragged edge."""
    angle, stretch, irregularity = rng.uniform((0, 1, 0.4), (np.pi, 1.28, 1.2)).tolist()
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    x, y = X - float(center[0]), Y - float(center[1])
    distance = np.sqrt(((x * cos + y * sin) / stretch) ** 2 + ((y * cos - x * sin) * stretch) ** 2)
    lobes = radius * (0.11 * noise(rng, 0.8 * radius) + 0.06 * noise(rng, 0.3 * radius))
    return radius - distance + irregularity * (lobes + 2.2 * noise(rng, 6)) + 0.9 * noise(rng, 2.5)


def _pattern(rng: Generator, look: Look) -> Field:
    """A factor near 1 on the pigment: mottling, and under a dermoscope a network and globules."""
    mottling = 0.16 * noise(rng, 24) + 0.12 * noise(rng, 9) + 0.08 * noise(rng, 3.5)
    pattern = np.exp(rng.uniform(0.6, 1.4) * mottling)
    if look.contact:
        patches = ramp(noise(rng, 45), -1, 0.9)
        pattern *= 1 + rng.uniform(0.1, 0.6) * patches * (mesh(rng, rng.uniform(3.4, 5.5)) - 0.5)
        pattern *= 1 + 0.9 * (1.2 - patches) * spots(rng, int(600 * rng.random() ** 2), 2.4)
    return pattern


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
