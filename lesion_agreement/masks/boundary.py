"""Distances between the outlines of two masks."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.masks.checks import Mask, as_mask, as_masks

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class SurfaceDistances(NamedTuple):
    hd95: float
    assd: float

    @classmethod
    def of(cls, distances: NDArray[np.float64]) -> Self:
        return cls(float(np.percentile(distances, 95)), float(distances.mean()))


def surface_distances(first: Mask, second: Mask) -> SurfaceDistances:
    """The 95th percentile and the mean, in pixels, of the distances between two outlines.

    Each outline pixel of either mask gives one distance, to the nearest of the other's, as in MedPy.
    Two empty masks are at distance 0. One empty mask is at the frame's diagonal, which is further than
    any two outlines can be: predicting nothing never beats predicting something.
    """
    return SurfaceDistances.of(outline_distances(first, second))


def outline_distances(first: Mask, second: Mask) -> NDArray[np.float64]:
    """The distances behind `surface_distances`."""
    first, second = as_masks(first, second)
    one, other = outline(first), outline(second)
    if not len(one) or not len(other):
        return np.array([np.hypot(*first.shape) if len(one) or len(other) else 0.0])
    return np.concatenate([_to_nearest(one, other), _to_nearest(other, one)])


def outline(mask: Mask) -> NDArray[np.intp]:
    """[n, 2] rows and columns of the lesion pixels with skin, or the frame's edge, on one of four sides."""
    pixels = np.ascontiguousarray(as_mask(mask)).view(np.uint8)
    left, top, width, height = cv2.boundingRect(pixels)
    if not width:
        return np.empty((0, 2), np.intp)
    box = pixels[top : top + height, left : left + width]
    inner = cv2.erode(box, _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    rows, columns = np.divmod(np.flatnonzero(box != inner), width)
    return np.column_stack([rows + top, columns + left])


def _to_nearest(points: NDArray[np.intp], targets: NDArray[np.intp]) -> NDArray[np.float64]:
    # OpenCV's exact k-d tree (algorithm 4, no limit on checks): SciPy's is slower to import than to run.
    leaves = targets.astype(np.float32)  # the tree does not keep them alive
    tree = cv2.flann.Index(leaves, {"algorithm": 4, "leaf_max_size": 24})
    found, _ = tree.knnSearch(points.astype(np.float32), 1, params={"checks": -1, "eps": 0.0})
    return np.hypot(*(targets[found[:, 0].astype(np.intp)] - points).T)
