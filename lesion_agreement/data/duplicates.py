"""Near-duplicate images: renamed, rescaled or recompressed copies."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def near_duplicates(thumbnails: NDArray[np.uint8], cache_dir: Path | None = None) -> NDArray[np.intp]:
    """The [k, 2] index pairs, i < j, of [n, 32, 32, 3] thumbnails that show the same picture."""
    from scipy.spatial import KDTree

    coarse = thumbnails.reshape(-1, 2, 16, 2, 16, 3).mean(axis=(2, 4)).reshape(-1, 12)
    pairs = KDTree(coarse).query_pairs(1.5, p=np.inf, output_type="ndarray")
    same = [np.abs(thumbnails[i].astype(np.int16) - thumbnails[j]).mean() < 1.5 for i, j in pairs]
    return pairs[np.array(same, dtype=bool)]
