"""A frozen encoder's features of a data set, computed once for each image, size and view."""

import logging
import re
import shutil
import zlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from lesion_agreement.augmentation.warps import Pixels, mild_colours, window
from lesion_agreement.data.cache.arrays import Rows
from lesion_agreement.data.cache.contents import FEATURES, in_units
from lesion_agreement.data.cache.store import Found, Record, Store, key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError
from lesion_agreement.training.batches import Batch, stacked
from lesion_agreement.training.device import one_thread
from lesion_agreement.training.probes.encoder import FrozenEncoder
from lesion_agreement.training.probes.heads import SHRINK

log = logging.getLogger(__name__)

_ZOOM, _SHIFT = 1.4, 0.05


class View(NamedTuple):
    """View 0 is the image as it is. Each other is turned, zoomed and recoloured, as its pixels decide."""

    number: int
    seed: int

    def move(self, array: NDArray, side: int, mixing: int = cv2.INTER_LINEAR) -> NDArray:
        """An image, or a map over it, at this side."""
        axes, shift, generator = np.eye(2), np.zeros(2), np.random.default_rng([*self, 0])
        if self.number:
            sides = _ZOOM ** generator.uniform(-1, 1) * generator.choice([-1, 1], 2)
            axes, shift = generator.permutation(np.diag(sides)), generator.uniform(-_SHIFT, _SHIFT, 2)
        return window(array, side, axes, shift, mixing)

    def show(self, pixels: Pixels) -> NDArray:
        if not self.number:
            return pixels
        return cv2.transform(self.move(pixels, len(pixels)), mild_colours(np.random.default_rng([*self, 1])))


class Features:
    """Sample n is view `n % n_views` of image `n // n_views`."""

    def __init__(self, encoder: FrozenEncoder, data: Dataset, n_views: int = 1) -> None:
        self.n_views, self.size, store = n_views, data.size, _store(encoder, data)
        self.side = self.size // SHRINK
        self._rows = Rows(partial(_fetch, store, encoder, data, n_views), (), _row_type(encoder, data.size))

    def __len__(self) -> int:
        return len(self._rows)

    def batch(self, samples: Iterable[int]) -> Batch:
        """A probe's arguments: `image` uint8 [B, side, side, 3], and `features` float16 [B, G, G, C]."""
        rows = [self._rows[sample] for sample in samples]
        return stacked(image=[row["image"] for row in rows], features=[row["features"] for row in rows])

    def draw(self, rows: NDArray[np.integer], generator: np.random.Generator) -> NDArray[np.int64]:
        """A random sample of each of these images."""
        return rows * self.n_views + generator.integers(self.n_views, size=len(rows))

    def shrunk_map(self, sample: int, numbers: NDArray) -> NDArray:
        """A map over the image, as the number under each pixel of the sample's `image`."""
        return self._view(sample).move(numbers, self.side, cv2.INTER_NEAREST)

    def _view(self, sample: int) -> View:
        return View(int(sample % self.n_views), int(self._rows.facts["seed"][sample]))

    def shrunk_mask(self, sample: int, mask: Pixels) -> NDArray:
        """A mask over the image, as the mean level under each pixel of the sample's `image`."""
        view = self._view(sample)
        return _shrunk(view.move(mask, self.size) if view.number else mask)


class FeatureSource(NamedTuple):
    """What a DataModule needs to serve a probe. Missing features are computed on the encoder's device."""

    encoder: FrozenEncoder
    n_views: int = 1  # of a training image


def announce(encoder: FrozenEncoder, wanted: Sequence[tuple[Dataset, int]]) -> None:
    """Say how much room the missing features of these data sets and views take. Stops if there is less."""
    store = _store(encoder, wanted[0][0])
    if not (count := store.count_missing([key for data, views in wanted for key in _keys(data, views)])):
        return
    needed, free = count * store.row_bytes, shutil.disk_usage(store.cache_dir).free
    size = f"The features of {count:,} views by {encoder.name} take {in_units(needed)} in {store.cache_dir}"
    if needed > free:
        raise UserError(
            f"{size}, where {in_units(free)} are free. Set cache_dir to a larger disk, lower data.size, give "
            "augmentation=none, or make room with python -m lesion_agreement.cache clear=features."
        )
    log.info("%s. Later runs share them.", size)


def _row_type(encoder: FrozenEncoder, size: int) -> np.dtype:
    grid, side = encoder.grid, size // SHRINK
    fields = [("features", "<f2", (grid, grid, encoder.channels)), ("image", "u1", (side, side, 3))]
    return np.dtype(fields, align=True)


def _store(encoder: FrozenEncoder, data: Dataset) -> Store:
    name = re.sub(r"[^\w.]", "_", encoder.name)
    row_bytes = _row_type(encoder, data.size).itemsize
    return Store(
        data.cache_dir, f"{FEATURES}-{name}-{data.size}-{encoder.digest()}", (("seed", "<u4"),), row_bytes
    )


def _keys(data: Dataset, n_views: int) -> list[str]:
    return [key_of(digest, view) for digest in data.images["digest"].tolist() for view in range(n_views)]


def _fetch(store: Store, encoder: FrozenEncoder, data: Dataset, n_views: int) -> Found:
    pixels, row_type = data.pixels(), _row_type(encoder, data.size)

    @torch.inference_mode()
    def make(sample: int) -> Record:
        image = pixels[sample // n_views]
        view, row = View(sample % n_views, zlib.crc32(image.data)), np.zeros((), row_type)
        shown = view.show(image)
        [features] = encoder(torch.tensor(shown[None], device=encoder.mean.device))
        row["features"] = features.half().cpu().numpy()
        row["image"] = _shrunk(shown)
        return Record((view.seed,), row.tobytes())

    with one_thread():  # the features then do not depend on the number of cores
        return store.fetch(_keys(data, n_views), make, "Computing features")


def _shrunk(array: NDArray) -> NDArray:
    return cv2.resize(array, (len(array) // SHRINK,) * 2, interpolation=cv2.INTER_AREA)
