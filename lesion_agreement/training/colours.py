"""Colour jitter as one matrix, which costs one pass over the pixels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

GREY = np.array([0.299, 0.587, 0.114])


def colour_matrix(gains: ArrayLike, contrast: float, saturation: float, pivot: float) -> NDArray[np.float64]:
    """An affine map of RGB, [3, 4]. `gains` has one factor or three; contrast keeps the grey `pivot`."""
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) * GREY)
    return np.reshape(gains, (-1, 1)) * np.column_stack([mixing, np.full(3, (1 - contrast) * pivot)])
