"""Masks drawn as outlines over their image."""

from collections.abc import Sequence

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
_TRUTH_COLOR, _PREDICTION_COLOR = (0, 220, 70), (30, 60, 255)
_SIDE_PER_LINE_PIXEL = 160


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
        inside = (
            cv2.resize(mask.astype(np.uint8) * 255, (width, height), interpolation=cv2.INTER_LINEAR) > 127
        )
        core = cv2.erode(inside.astype(np.uint8), disk, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
        drawn[inside & (core == 0)] = colors[index % len(colors)]
    return drawn


def draw_prediction(image: NDArray[np.uint8], truths: Sequence[Mask], prediction: Mask) -> NDArray[np.uint8]:
    """The annotators' outlines in green, and the prediction's in blue."""
    return draw_outlines(image, [*truths, prediction], [*[_TRUTH_COLOR] * len(truths), _PREDICTION_COLOR])
