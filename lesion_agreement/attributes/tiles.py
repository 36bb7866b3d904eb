"""Patches of full-size images, from a cached copy in tiles: a patch decodes a few, never the whole image."""

import io
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.cache.derived_files import derived_file
from lesion_agreement.pixels.reading import read_image

_TILE = 128
_JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 98),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


def lines_around(centres: NDArray | int, side: int, length: int) -> NDArray[np.intp]:
    """The `side` rows, or columns, of the patch at each centre. Beyond the image's edge they mirror it."""
    lines = np.add.outer(centres, np.arange(side) - side // 2) % (2 * length)
    return np.minimum(lines, 2 * length - 1 - lines)


class TiledImage(NamedTuple):
    """Its file holds the tiles' offsets, as int64, and then the tiles, row by row, as JPEG."""

    path: str
    digest: str
    width: int
    height: int
    cache_dir: Path

    def file(self) -> Path:
        return derived_file(self.cache_dir, f"tiles-{_TILE}", self.digest, self._encode)

    def patch(self, row: int, column: int, side: int) -> NDArray[np.uint8]:
        """RGB [side, side, 3]."""
        rows, columns = lines_around(row, side, self.height), lines_around(column, side, self.width)
        down, across = (range(lines.min() // _TILE, lines.max() // _TILE + 1) for lines in (rows, columns))
        tiles_a_row = -(-self.width // _TILE)
        with self.file().open("rb") as file:
            strips = [cv2.hconcat([_tile(file, y * tiles_a_row + x) for x in across]) for y in down]
        window: NDArray = np.concatenate(strips)
        return window.take(rows - down[0] * _TILE, axis=0).take(columns - across[0] * _TILE, axis=1)

    def _encode(self) -> bytes:
        pixels = cv2.cvtColor(read_image(self.path).pixels, cv2.COLOR_RGB2BGR)
        tiles = [
            cv2.imencode(".jpg", pixels[top : top + _TILE, left : left + _TILE], _JPEG)[1].tobytes()
            for top in range(0, self.height, _TILE)
            for left in range(0, self.width, _TILE)
        ]
        offsets = np.cumsum([8 * (len(tiles) + 1), *map(len, tiles)], dtype="<i8")
        return b"".join([offsets.tobytes(), *tiles])


def _tile(file: io.BufferedReader, number: int) -> NDArray:
    file.seek(8 * number)
    start, end = np.frombuffer(file.read(16), "<i8")
    file.seek(start)
    return np.asarray(cv2.imdecode(np.frombuffer(file.read(end - start), np.uint8), cv2.IMREAD_COLOR_RGB))
