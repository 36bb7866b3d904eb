"""The bootstrap over test images."""

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
_CHUNK = 100  # resamples held in memory at once


def bootstrap_means(scores: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    """[resample, column] means of [image, column] scores. All columns get the same draws, so they are paired.

    NaN marks an image that a column lacks; a resample with none of a column's images is NaN there.
    """
    present = ~np.isnan(scores)
    values, n_images = np.where(present, scores, 0.0), len(scores)
    means = []
    for _ in range(RESAMPLES // _CHUNK):
        drawn = rng.integers(n_images, size=(_CHUNK, n_images))
        counts = np.array([np.bincount(row, minlength=n_images) for row in drawn], dtype=float)
        with np.errstate(invalid="ignore"):
            means.append(counts @ values / (counts @ present))
    return np.vstack(means)
