"""Masks drawn as outlines over their image."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.conditioning import Mask

Color = tuple[int, int, int]

# Colours that skin does not have.
OUTLINE_COLORS: tuple[Color, ...] = (
    (0, 230, 255),
    (255, 235, 0),
    (30, 60, 255),
    (0, 200, 60),
    (255, 0, 220),
    (255, 255, 255),
)
_SKIN_COLORS = (225, 175, 155), (150, 100, 70), (60, 40, 30)
_TRUTH_COLOR, _PREDICTION_COLOR = (0, 220, 70), (30, 60, 255)
_SIDE_PER_LINE_PIXEL = 160
_SHADING = 0.5  # the opacity where all annotators contradict a prediction


@cache
def outline_color(number: int) -> Color:
    """One of `OUTLINE_COLORS`, and after them the colour that looks least like skin and all before it."""
    if number < len(OUTLINE_COLORS):
        return OUTLINE_COLORS[number]
    choices = list(product(range(0, 256, 51), repeat=3))
    taken = [*_SKIN_COLORS, *map(outline_color, range(number))]
    new, old = (
        cv2.cvtColor(np.array([each], np.float32) / 255, cv2.COLOR_RGB2Lab) for each in (choices, taken)
    )
    red, green, blue = choices[np.linalg.norm(new - old.swapaxes(0, 1), axis=2).min(axis=0).argmax()]
    return red, green, blue


def draw_outlines(
    image: NDArray[np.uint8], masks: Sequence[Mask], colors: Sequence[Color], thickness: int | None = None
) -> NDArray[np.uint8]:
    """A copy of a uint8 [H, W, 3] image with the rim of each mask, holes included, in its colour.

    A mask of another size is stretched to the image. The rim lies inside the mask, so a full mask
    shows as a frame and an empty one shows nothing. Colours repeat when there are more masks.
    """
    drawn = np.array(image)
    height, width = drawn.shape[:2]
    thickness = thickness or max(1, round(max(height, width) / _SIDE_PER_LINE_PIXEL))
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * thickness + 1,) * 2)
    for index, mask in enumerate(masks):
        inside = _stretched(mask, width, height)
        core = cv2.erode(inside.astype(np.uint8), disk, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
        drawn[inside & (core == 0)] = colors[index % len(colors)]
    return drawn


def draw_prediction(image: NDArray[np.uint8], truths: Sequence[Mask], prediction: Mask) -> NDArray[np.uint8]:
    """The annotators' outlines in green and the prediction's in blue, with what only one side holds shaded.

    Outlines alone would not tell a mask from its inverse.
    """
    size = image.shape[1::-1]
    extra = _stretched(prediction, *size) - np.mean([_stretched(truth, *size) for truth in truths], axis=0)
    tint = np.where(extra[..., None] > 0, _PREDICTION_COLOR, _TRUTH_COLOR)
    shaded = np.rint(image + _SHADING * np.abs(extra)[..., None] * (tint - image)).astype(np.uint8)
    return draw_outlines(shaded, [*truths, prediction], [*[_TRUTH_COLOR] * len(truths), _PREDICTION_COLOR])


def _stretched(mask: Mask, width: int, height: int) -> Mask:
    return cv2.resize(mask.astype(np.uint8) * 255, (width, height), interpolation=cv2.INTER_LINEAR) > 127
