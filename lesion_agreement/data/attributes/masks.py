"""The five attribute masks of each image: as one map of bits, and as pixel counts per superpixel."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import (
    ARCHIVE_COUNT,
    MAX_SUPERPIXELS,
    SuperpixelSource,
    superpixel_sources,
    survey,
    without_problems,
)
from lesion_agreement.data.cache.arrays import Rows
from lesion_agreement.data.cache.shards import Record
from lesion_agreement.data.cache.store import Found, Store, key_of
from lesion_agreement.data.pixels.orientation import Geometry
from lesion_agreement.data.pixels.reading import MaskSource, opened, orientation_of, read_mask
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask

if TYPE_CHECKING:
    from lesion_agreement.data.dataset import Dataset

# Of one superpixel, in pixels of the full-size image. `marked` is its part in each attribute's mask.
TALLY = np.dtype([("area", "<i4"), ("centre", "<i4", 2), ("marked", "<i4", len(ATTRIBUTES))])


class _Masks(NamedTuple):
    """The mask files of one image, "" where an attribute is unknown."""

    image: str
    paths: list[str]
    inverted: list[bool]
    orientation: str | None  # data.mask_orientation
    key: str

    def resized(self, height: int, width: int) -> Iterator[tuple[int, Mask]]:
        with opened(self.image) as file:
            geometry = Geometry(*file.size, orientation_of(file))
        for attribute, path in enumerate(self.paths):
            if path:
                source = MaskSource(path, geometry, "", "", self.orientation, self.inverted[attribute])
                yield attribute, resize_mask(read_mask(source).lesion, height, width)


def known_attributes(dataset: "Dataset") -> NDArray[np.bool_]:
    """[images, 5]: whether there is a mask. Without one an attribute is unknown, not absent."""
    return dataset.images[list(ATTRIBUTES)].to_numpy() != ""


def attribute_masks(dataset: "Dataset", height: int, width: int, orientation: str | None = None) -> Rows:
    """Row i is image i: uint8 [height, width], whose bit k is ATTRIBUTES[k]. An unknown attribute is 0."""
    fetch = partial(_fetch_bits, dataset.mask_cache.cache_dir, _masks_of(dataset, orientation), height, width)
    return Rows(fetch, partial(_as_bits, height, width)).open()


def superpixel_tallies(
    dataset: "Dataset", count: int = ARCHIVE_COUNT, orientation: str | None = None
) -> Rows:
    """Row i is image i: TALLY [MAX_SUPERPIXELS], by the superpixel's number. Unused numbers have no area.

    They give the exact full-size score of any choice of superpixels, without a full-size mask.
    """
    sources = superpixel_sources(dataset, count)
    fetch = partial(_fetch_tallies, dataset.mask_cache.cache_dir, _masks_of(dataset, orientation), sources)
    return Rows(fetch, _as_tallies).open()


def _masks_of(dataset: "Dataset", orientation: str | None) -> list[_Masks]:
    paths = dataset.images[["path", *ATTRIBUTES]].to_numpy().tolist()
    digests = dataset.images[["digest", *(f"{name}_digest" for name in ATTRIBUTES)]].to_numpy().tolist()
    inverted = dataset.images[[f"{name}_inverted" for name in ATTRIBUTES]].to_numpy(bool).tolist()
    return [
        _Masks(image, masks, flags, orientation, key_of(*own, orientation))
        for (image, *masks), flags, own in zip(paths, inverted, digests, strict=True)
    ]


def _fetch_bits(cache_dir: Path, masks: list[_Masks], height: int, width: int) -> Found:
    def make(at: int) -> Record:
        bits = np.zeros((height, width), np.uint8)
        for attribute, mask in masks[at].resized(height, width):
            bits |= mask.view(np.uint8) << attribute
        return Record((), bits.tobytes())

    store = Store(cache_dir, f"attributes-{height}x{width}", (), height * width)
    return without_problems(store.fetch([each.key for each in masks], make, "Caching attribute masks"))


def _fetch_tallies(cache_dir: Path, masks: list[_Masks], sources: list[SuperpixelSource]) -> Found:
    def make(at: int) -> Record:
        superpixels = sources[at].load(cache_dir)
        tallies = np.zeros(MAX_SUPERPIXELS, TALLY)
        tallies["area"], tallies["centre"] = survey(superpixels)
        for attribute, mask in masks[at].resized(*superpixels.shape):
            tallies["marked"][:, attribute] = np.bincount(superpixels[mask], minlength=MAX_SUPERPIXELS)
        return Record((), tallies.tobytes())

    keys = [key_of(each.key, source.key) for each, source in zip(masks, sources, strict=True)]
    store = Store(cache_dir, "superpixel-tallies", (), MAX_SUPERPIXELS * TALLY.itemsize)
    return without_problems(store.fetch(keys, make, "Counting superpixels"))


def _as_bits(height: int, width: int, row: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return row.reshape(height, width)


def _as_tallies(row: NDArray[np.uint8]) -> NDArray[np.void]:
    return row.view(TALLY)
