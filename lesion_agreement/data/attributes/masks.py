"""A data set's attribute masks and superpixels, cached: as maps, and as pixel counts per superpixel."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import (
    ARCHIVE_COUNT,
    MAX_SUPERPIXELS,
    SuperpixelSource,
    squash,
    survey,
)
from lesion_agreement.data.cache.arrays import Rows
from lesion_agreement.data.cache.store import Record, Store, key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.reading import MaskSource, read_geometry, read_mask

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
        geometry = read_geometry(self.image)
        for attribute, path in enumerate(self.paths):
            if path:
                source = MaskSource(path, geometry, "", "", self.orientation, self.inverted[attribute])
                yield attribute, resize_mask(read_mask(source).lesion, height, width)


def known_attributes(dataset: Dataset) -> NDArray[np.bool_]:
    """[images, 5]: whether there is a mask. Without one an attribute is unknown, not absent."""
    return dataset.images[list(ATTRIBUTES)].to_numpy() != ""


def attribute_masks(dataset: Dataset, height: int, width: int, orientation: str | None = None) -> Rows:
    """Row i is image i: uint8 [height, width], whose bit k is ATTRIBUTES[k]. An unknown attribute is 0."""
    masks = _masks_of(dataset, orientation)
    store = Store(dataset.cache_dir, f"attributes-{height}x{width}", (), height * width)
    keys, make = [each.key for each in masks], partial(_bits, masks, height, width)
    return Rows(partial(store.fetch, keys, make, "Caching attribute masks"), (height, width))


def _bits(masks: list[_Masks], height: int, width: int, at: int) -> Record:
    bits = np.zeros((height, width), np.uint8)
    for attribute, mask in masks[at].resized(height, width):
        bits |= mask.view(np.uint8) << attribute
    return Record((), bits.tobytes())


def superpixel_tallies(dataset: Dataset, count: int = ARCHIVE_COUNT, orientation: str | None = None) -> Rows:
    """Row i is image i: TALLY [MAX_SUPERPIXELS], by the superpixel's number. Unused numbers have no area.

    They give the exact full-size score of any choice of superpixels, without a full-size mask.
    """
    pairs = list(zip(_masks_of(dataset, orientation), superpixel_sources(dataset, count), strict=True))
    store = Store(dataset.cache_dir, "superpixel-tallies", (), MAX_SUPERPIXELS * TALLY.itemsize)
    keys = [key_of(masks.key, source.key) for masks, source in pairs]
    make = partial(_tallies, dataset.cache_dir, pairs)
    return Rows(partial(store.fetch, keys, make, "Counting superpixels"), (MAX_SUPERPIXELS,), TALLY)


def _tallies(cache_dir: Path, pairs: list[tuple[_Masks, SuperpixelSource]], at: int) -> Record:
    masks, source = pairs[at]
    superpixels, tallies = source.load(cache_dir), np.zeros(MAX_SUPERPIXELS, TALLY)
    tallies["area"], tallies["centre"] = survey(superpixels)
    for attribute, mask in masks.resized(*superpixels.shape):
        tallies["marked"][:, attribute] = np.bincount(superpixels[mask], minlength=MAX_SUPERPIXELS)
    return Record((), tallies.tobytes())


def _masks_of(dataset: Dataset, orientation: str | None) -> list[_Masks]:
    paths = dataset.images[["path", *ATTRIBUTES]].to_numpy().tolist()
    digests = dataset.images[["digest", *(f"{name}_digest" for name in ATTRIBUTES)]].to_numpy().tolist()
    inverted = dataset.images[[f"{name}_inverted" for name in ATTRIBUTES]].to_numpy(bool).tolist()
    return [
        _Masks(image, masks, flags, orientation, key_of(*own, orientation))
        for (image, *masks), flags, own in zip(paths, inverted, digests, strict=True)
    ]


def superpixel_maps(dataset: Dataset, height: int, width: int, count: int = ARCHIVE_COUNT) -> Rows:
    """Row i is image i's map, squashed: uint16 [height, width].

    Small images want a lower `count`. Any but the archive's is computed, whatever map came with the image.
    """
    sources = superpixel_sources(dataset, count)
    store = Store(dataset.cache_dir, f"superpixels-{height}x{width}", (), 2 * height * width)
    keys, make = [each.key for each in sources], partial(_squashed, dataset.cache_dir, sources, height, width)
    return Rows(partial(store.fetch, keys, make, "Superpixels"), (height, width), np.uint16)


def _squashed(cache_dir: Path, sources: list[SuperpixelSource], height: int, width: int, at: int) -> Record:
    return Record((), squash(sources[at].load(cache_dir), height, width).tobytes())


def superpixel_sources(dataset: Dataset, count: int = ARCHIVE_COUNT) -> list[SuperpixelSource]:
    images = dataset.images[["path", "digest", "width", "height", "superpixels", "superpixels_digest"]]
    return [SuperpixelSource._make([*row, count]) for row in images.to_numpy().tolist()]
