"""A binary mask at another size, from a mask or from logits."""

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.checks import Mask, as_mask

_EDGES_AT_ONCE = 1 << 20  # bounds the memory that a speckled mask takes


def resize_mask(mask: Mask, height: int, width: int) -> Mask:
    """Resize a mask: a new pixel is lesion where lesion covers at least half of it.

    The areas are exact, so the result does not depend on rounding, and turning or mirroring the mask
    first gives the same as doing so afterwards.
    """
    mask = as_mask(mask)
    if mask.shape == (height, width):
        return mask
    # A mask is a signed sum of strips, a pixel wide, that run from each horizontal edge to the bottom.
    # Edges are few, which makes this several times faster than averaging all the pixels.
    old_height, old_width = mask.shape
    pixels = mask.ravel()
    edges = np.concatenate(
        [np.flatnonzero(mask[0]), np.flatnonzero(pixels[old_width:] != pixels[:-old_width]) + old_width]
    )
    steps = np.zeros((height + 2, width + 2), np.int64)
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        some = edges[start : start + _EDGES_AT_ONCE]
        rows, columns = np.divmod(some, old_width)
        signs = np.where(pixels[some], 1, -1)
        left_side = _steps(columns, old_width, width)
        right_side = [(at, -step) for at, step in _steps(columns + 1, old_width, width)]
        for row, down in _steps(rows, old_height, height):
            for column, across in left_side + right_side:
                np.add.at(steps.ravel(), row * (width + 2) + column, signs * down * across)
    covered = steps.cumsum(axis=0).cumsum(axis=1)[:height, :width]
    return 2 * covered >= mask.size


def positive_part(logits: NDArray[np.float32], height: int, width: int) -> Mask:
    """Resize logits bilinearly and cut them at 0. Only rows of opposite sign need interpolating."""
    above = cv2.resize(logits, (width, len(logits)))
    below = np.concatenate([above[1:], above[-1:]])
    positions = ((np.arange(height) + 0.5) * len(logits) / height - 0.5).clip(0)
    sources = positions.astype(np.intp)
    mask = (above > 0)[sources]
    rows, columns = np.divmod(np.flatnonzero(((above > 0) != (below > 0))[sources]), width)
    start, end = above[sources[rows], columns], below[sources[rows], columns]
    mask[rows, columns] = start + (end - start) * (positions - sources)[rows] > 0
    return mask


def _steps(starts: NDArray[np.intp], old: int, new: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Where, and by how much, the cover of the new pixels rises for half-lines that begin at `starts`.

    In these units an old pixel is `new` long, and a new pixel `old`.
    """
    first, uncovered = np.divmod(starts * new, old)
    return [(first, old - uncovered), (first + 1, uncovered)]
