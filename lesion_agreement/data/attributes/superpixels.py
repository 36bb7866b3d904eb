"""Superpixel maps: the archive's where a file has them, else computed with its settings and cached."""

import threading
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.cache.derived_files import derived_file
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.settings import GRID_SIDE
from lesion_agreement.io.problems import BadFile
from lesion_agreement.pixels.orientation import Geometry, must_turn
from lesion_agreement.pixels.reading import decode_with_opencv, opened, read_image

Superpixels = NDArray[np.uint16]  # [H, W]: each pixel's superpixel, below MAX_SUPERPIXELS

ARCHIVE_COUNT = 1000
MAX_SUPERPIXELS = 4096

# SLIC takes about 100 bytes a pixel, so not every core can have a large image.
_LARGE, _ROOM_FOR_LARGE = 6_000_000, threading.Semaphore(4)


class SuperpixelSource(NamedTuple):
    """All that decides an image's superpixels."""

    image: str
    image_digest: str
    width: int
    height: int
    file: str = ""  # a map that came with the image
    file_digest: str = ""
    asked: int = ARCHIVE_COUNT  # of SLIC, which gives about as many

    @property
    def _is_given(self) -> bool:
        return bool(self.file) and self.asked == ARCHIVE_COUNT

    @property
    def key(self) -> str:
        return key_of(self.image_digest, self.file_digest if self._is_given else self.asked)

    def load(self, cache_dir: Path) -> Superpixels:
        """The map at the image's size, over its stored pixels. Raises BadFile."""
        if self._is_given:
            return read_superpixels(self.file, self.width, self.height)
        if not self.asked:
            return grid(self.height, self.width)
        path = derived_file(cache_dir, "superpixels", f"{self.key}.png", self._as_png)
        return read_superpixels(path, self.width, self.height)

    def _as_png(self) -> bytes:
        with _ROOM_FOR_LARGE if self.width * self.height > _LARGE else nullcontext():
            computed = compute_superpixels(read_image(self.image).pixels, self.asked)
        return cv2.imencode(".png", computed, (cv2.IMWRITE_PNG_COMPRESSION, 3))[1].tobytes()


def compute_superpixels(pixels: NDArray[np.uint8], count: int = ARCHIVE_COUNT) -> Superpixels:
    """SLIC as the ISIC Archive runs it. Its attribute masks are made of these, at full size only."""
    if not count:
        return grid(*pixels.shape[:2])
    from skimage.segmentation import slic

    settings = {"compactness": 0.01, "max_num_iter": 10, "sigma": 2, "min_size_factor": 0.5}
    return slic(pixels, count, slic_zero=True, start_label=0, **settings).astype(np.uint16)


def grid(height: int, width: int) -> Superpixels:
    return squash(np.arange(GRID_SIDE**2, dtype=np.uint16).reshape(GRID_SIDE, GRID_SIDE), height, width)


def read_superpixels(path: str | Path, width: int, height: int) -> Superpixels:
    """A map in the archive's colours (R + 256 G) or in grey, for an image of this size."""
    with opened(path) as file:
        try:
            must_turn(Geometry(*file.size), Geometry(width, height), "stored", None)
        except ValueError as error:
            raise BadFile(path, str(error)) from error
        pixels = decode_with_opencv(path)
    numbers = pixels
    if pixels.ndim == 3:
        numbers = cv2.merge(cv2.split(pixels)[:2]).view(f"<u{2 * pixels.itemsize}")[..., 0]
    if numbers.max() >= MAX_SUPERPIXELS or (pixels.ndim == 3 and pixels[..., 2].any()):
        cause = f"does not number its superpixels from 0 to at most {MAX_SUPERPIXELS - 1}"
        raise BadFile(path, f"{cause}; move it away to have the superpixels computed")
    return squash(numbers.astype(np.uint16, copy=False), height, width)


def survey(superpixels: Superpixels) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each number's area [MAX_SUPERPIXELS], and the row and column of its centroid [MAX_SUPERPIXELS, 2]."""
    # Summing runs along the rows is several times faster than summing pixels.
    begins = np.ones(superpixels.shape, bool)
    begins[:, 1:] = superpixels[:, 1:] != superpixels[:, :-1]
    starts = np.flatnonzero(begins)
    lengths, numbers = np.diff(starts, append=superpixels.size), superpixels.ravel()[starts]
    rows, columns = np.divmod(starts, superpixels.shape[1])
    areas, *sums = (
        np.bincount(numbers, lengths * values, MAX_SUPERPIXELS)
        for values in (1, rows, columns + (lengths - 1) / 2)
    )
    return areas.astype(np.intp), np.rint(np.transpose(sums / areas.clip(1))).astype(np.intp)


def squash(labels: NDArray, height: int, width: int) -> NDArray:
    """Resize without mixing values: each new pixel takes the one under its centre."""
    if labels.shape == (height, width):
        return labels
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(labels.shape, (height, width), strict=True)
    )
    return labels[rows][:, columns]
