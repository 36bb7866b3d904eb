"""A data set's attribute masks and superpixels, cached: as maps, and as pixel counts per superpixel."""

from functools import partial
from pathlib import Path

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
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.reading import MaskSource, read_mask

# Of one superpixel, in pixels of the full-size image. `marked` is its part in each attribute's mask.
TALLY = np.dtype([("area", "<i4"), ("centre", "<i4", 2), ("marked", "<i4", len(ATTRIBUTES))])
_Masks = dict[int, MaskSource]  # of one image, by the attribute's number


def known_attributes(dataset: Dataset) -> NDArray[np.bool_]:
    """[images, 5]: whether there is a mask. Without one an attribute is unknown, not absent."""
    return dataset.images[list(ATTRIBUTES)].to_numpy() != ""


def attribute_masks(dataset: Dataset, height: int, width: int) -> Rows:
    """Row i is image i: uint8 [height, width], whose bit k is ATTRIBUTES[k]. An unknown attribute is 0."""
    keys, masks = _masks_of(dataset)
    store = Store(dataset.cache_dir, f"attributes-{height}x{width}", (), height * width)
    make = partial(_bits, masks, height, width)
    return Rows(partial(store.fetch, keys, make, "Caching attribute masks"), (height, width))


def superpixel_tallies(dataset: Dataset, count: int = ARCHIVE_COUNT) -> Rows:
    """Row i is image i: TALLY [MAX_SUPERPIXELS], by the superpixel's number. Unused numbers have no area.

    They give the exact full-size score of any choice of superpixels, without a full-size mask.
    """
    (keys, masks), sources = _masks_of(dataset), superpixel_sources(dataset, count)
    store = Store(dataset.cache_dir, "superpixel-tallies", (), MAX_SUPERPIXELS * TALLY.itemsize)
    keys = [key_of(key, source.key) for key, source in zip(keys, sources, strict=True)]
    make = partial(_tallies, dataset.cache_dir, masks, sources)
    return Rows(partial(store.fetch, keys, make, "Counting superpixels"), (MAX_SUPERPIXELS,), TALLY)


def superpixel_maps(dataset: Dataset, height: int, width: int, count: int = ARCHIVE_COUNT) -> Rows:
    """Row i is image i's map, squashed: uint16 [height, width].

    Small images want a lower `count`. Any but the archive's is computed, whatever map came with the image.
    """
    sources = superpixel_sources(dataset, count)
    store = Store(dataset.cache_dir, f"superpixels-{height}x{width}", (), 2 * height * width)
    keys, make = [each.key for each in sources], partial(_squashed, dataset.cache_dir, sources, height, width)
    return Rows(partial(store.fetch, keys, make, "Superpixels"), (height, width), np.uint16)


def superpixel_sources(dataset: Dataset, count: int = ARCHIVE_COUNT) -> list[SuperpixelSource]:
    images = dataset.images[["path", "digest", "width", "height", "superpixels", "superpixels_digest"]]
    return [SuperpixelSource._make([*row, count]) for row in images.to_numpy().tolist()]


def _masks_of(dataset: Dataset) -> tuple[list[str], list[_Masks]]:
    """Each image's key, which says all that its masks depend on, and the masks."""
    digests = dataset.images[["digest", *(f"{name}_digest" for name in ATTRIBUTES)]].to_numpy().tolist()
    masks = dataset.images["attribute_sources"].tolist()
    frames = ([source.stated_frame for source in own.values()] for own in masks)
    return list(map(key_of, digests, frames)), masks


def _bits(masks: list[_Masks], height: int, width: int, at: int) -> Record:
    bits = np.zeros((height, width), np.uint8)
    for attribute, source in masks[at].items():
        bits |= resize_mask(read_mask(source).lesion, height, width).view(np.uint8) << attribute
    return Record((), bits.tobytes())


def _tallies(cache_dir: Path, masks: list[_Masks], sources: list[SuperpixelSource], at: int) -> Record:
    superpixels, tallies = sources[at].load(cache_dir), np.zeros(MAX_SUPERPIXELS, TALLY)
    tallies["area"], tallies["centre"] = survey(superpixels)
    for attribute, source in masks[at].items():
        marked = superpixels[resize_mask(read_mask(source).lesion, *superpixels.shape)]
        tallies["marked"][:, attribute] = np.bincount(marked, minlength=MAX_SUPERPIXELS)
    return Record((), tallies.tobytes())


def _squashed(cache_dir: Path, sources: list[SuperpixelSource], height: int, width: int, at: int) -> Record:
    return Record((), squash(sources[at].load(cache_dir), height, width).tobytes())
