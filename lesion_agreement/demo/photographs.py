"""A synthetic lesion on skin, with hair, as a dermoscope or a camera would show it."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lesion_agreement.demo.lesions import SIZE, Field, Lesion, Look, X, Y, blur, noise, ramp, spots


def _color(red: float, green: float, blue: float) -> Field:
    """Shaped to multiply a field into three planes, [3, H, W]."""
    return np.array([red, green, blue], np.float32).reshape(3, 1, 1)


_PALEST_SKIN = _color(230, 211, 212)
_DARKEST = _color(24, 19, 22)  # the light that the surface reflects
_VEIL = _color(118, 120, 138)
# How strongly each pigment absorbs red, green and blue.
_MELANIN = _color(0.46, 0.9, 1.3)
_BLOOD = _color(0.05, 0.72, 0.62)
_HAIR = _color(1.0, 1.15, 1.25)


def photograph(rng: Generator, lesion: Lesion, look: Look) -> tuple[NDArray[np.uint8], Field]:
    """The pixels [H, W, 3], and how much hair covers each."""
    hair = _hair(rng, rng.geometric(0.12) if rng.random() < look.hair_share else 0)
    tone = rng.uniform(0.3, 0.75) if rng.random() < 0.22 else rng.uniform(0, 0.2)
    freckles = rng.uniform(0.08, 0.35) * spots(rng, int(rng.integers(6, 70)), 4)
    mottling = rng.uniform(0.006, 0.022) * (noise(rng, 22) + noise(rng, 7) + noise(rng, 2.5))
    melanin = tone + lesion.melanin + freckles + mottling
    flush = rng.uniform(0.2, 1) * (0.04 * noise(rng, 50) + 0.03 * noise(rng, 6))
    blood = rng.uniform(-0.06, 0.2) + lesion.blood + flush

    # Dense pigment turns black rather than ever redder.
    absorbed = _MELANIN * melanin + _BLOOD * blood + 0.22 * (tone + lesion.melanin) ** 2
    planes = _DARKEST + (_PALEST_SKIN - _DARKEST) * np.exp(-1.1 * absorbed)
    planes += lesion.veil * (_VEIL * float(np.exp(-tone / 2)) - planes)
    planes *= np.exp(-_HAIR * hair)
    # Without a dermoscope, the room's light falls from one side.
    planes = _through_dermoscope(rng, planes, look) if look.contact else planes * (0.9 + 0.2 * X / SIZE)

    warmth = rng.uniform(-0.085, 0.04) if look.contact else rng.uniform(0.01, 0.08)
    planes *= _color(1 + warmth, 1, 1 - 0.8 * warmth) * rng.uniform(*look.exposure)
    planes += 1.6 * rng.standard_normal((SIZE, SIZE), dtype=np.float32)
    pixels = cv2.merge(list(planes.clip(0, 255).astype(np.uint8)))
    return np.asarray(cv2.GaussianBlur(pixels, (3, 3), rng.uniform(0.35, 0.6))), hair


def _hair(rng: Generator, count: int) -> Field:
    """Curved strands that mostly lie one way, drawn at twice the size to be finer than a pixel."""
    canvas = np.zeros((2 * SIZE, 2 * SIZE), np.uint8)
    combing, along = rng.uniform(0, 2 * np.pi), np.linspace(-1, 1, 40)
    for _ in range(count):
        heading = rng.normal(combing, 0.55) + rng.normal(0, 0.5) * along + rng.normal(0, 0.4) * along**2
        path = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0) * rng.uniform(4, 15)
        path += rng.uniform(0, 2 * SIZE, 2) - path.mean(axis=0)
        shade, width = rng.uniform(70, 255), int(rng.choice([1, 1, 1, 2]))
        cv2.polylines(canvas, [(16 * path).astype(np.int32)], False, shade, width, cv2.LINE_AA, shift=4)
    strands = cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return strands * (rng.uniform(0.5, 1.2) / 255)


def _through_dermoscope(rng: Generator, planes: Field, look: Look) -> Field:
    """Air bubbles, a scale on the glass, and light that fades towards the rim."""
    if rng.random() < 0.25:
        planes = planes + _bubbles(rng) * (255 - planes)
    if rng.random() < 0.15:
        planes = planes * (1 - _scale(rng))
    x, y = rng.normal(SIZE / 2, 5, 2).tolist()
    # The frame is 4:3 squashed to a square, which makes the round field of view tall.
    off_axis = np.sqrt((X - x) ** 2 + (0.75 * (Y - y)) ** 2) / (SIZE / 2)
    light = 1 - rng.uniform(0.02, 0.2) * off_axis**2
    if rng.random() < look.rim_share:
        rim = rng.uniform(0.98, 1.17)
        light *= 1 - 0.96 * ramp(off_axis, rim - rng.uniform(0.06, 0.2), rim + 0.04)
    return planes * light


def _bubbles(rng: Generator) -> Field:
    canvas = np.zeros((SIZE, SIZE), np.uint8)
    for x, y, radius in rng.integers((0, 0, 1), (SIZE, SIZE, 6), (rng.integers(2, 12), 3)).tolist():
        cv2.ellipse(canvas, (x, y), (radius, radius + 1), rng.uniform(0, 360), 0, 290, 255, 1, cv2.LINE_AA)
    return blur(np.divide(canvas, 450, dtype=np.float32), 0.6)


def _scale(rng: Generator) -> Field:
    canvas = np.zeros((SIZE, SIZE), np.uint8)
    for tick in range(21):
        cv2.line(canvas, (78 + 5 * tick, 240), (78 + 5 * tick, 235 if tick % 5 else 229), 255)
    turn = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), rng.uniform(0, 360), 1)
    return np.divide(cv2.warpAffine(canvas, turn, (SIZE, SIZE)), 400, dtype=np.float32)
