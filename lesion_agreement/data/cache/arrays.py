"""What the cache holds: decoded images and masks, and the conditioned masks and kappas derived from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.cache.store import KEY, Found, Record, Store, key_of
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.problems import BadFile
from lesion_agreement.masks.conditioning import Conditioning, Mask, condition
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.landmarks import LANDMARKS, SIDE, landmarks_of
from lesion_agreement.pixels.polarity import APPEARANCE_FACTS
from lesion_agreement.pixels.reading import (
    THUMBNAIL_SIZE,
    LinedUpMask,
    MaskSource,
    read_displayed,
    read_image,
    read_mask,
)

Groups = Sequence[Sequence[int]]  # of masks, by their positions
Measure = Callable[[list[Mask]], ArrayLike]

_THUMBNAIL_BYTES = 3 * THUMBNAIL_SIZE**2
_IMAGE_FACTS = (("width", "<i4"), ("height", "<i4"), ("orientation", "i1"))
_MASK_FACTS = (("bits", KEY), ("area", "<f8"), ("turned", "?"), *APPEARANCE_FACTS)


class Rows:
    """A sequence of read-only arrays, backed by memory maps.

    A pickle holds the way to fetch them and not their contents, so a copy in another process shares the
    same pages, and builds them again if the cache was deleted. Booleans are stored as bits.
    """

    def __init__(
        self, fetch: Callable[[], Found], shape: tuple[int, ...], dtype: DTypeLike = np.uint8, offset: int = 0
    ) -> None:
        self._fetch, self._shape, self._dtype, self._offset = fetch, shape, dtype, offset
        # Fetched now, so that forked workers inherit the maps, which outlive the cache's deletion.
        self._found = _whole(fetch())

    @cached_property
    def _found(self) -> Found:
        return _whole(self._fetch())

    @property
    def facts(self) -> NDArray[np.void]:
        return self._found.facts

    def __len__(self) -> int:
        return len(self._found.places)

    def __getitem__(self, position: int) -> NDArray:
        row = self._found.row(position)[self._offset :]
        if self._dtype is bool:
            row = np.unpackbits(row, count=math.prod(self._shape))
        return row.view(self._dtype).reshape(self._shape)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_found"}


@dataclass(frozen=True)
class ImageCache:
    cache_dir: Path
    size: int
    paths: Sequence[str]
    digests: Sequence[str]

    def fetch(self) -> Found:
        row_bytes = _THUMBNAIL_BYTES + 3 * self.size**2
        store = Store(self.cache_dir, f"images-{self.size}", _IMAGE_FACTS, row_bytes)
        return store.fetch(self.digests, self._decode, "Caching images")

    def pixels(self) -> Rows:
        return Rows(self.fetch, (self.size, self.size, 3), offset=_THUMBNAIL_BYTES)

    def thumbnails(self) -> NDArray[np.uint8]:
        found = _whole(self.fetch())
        rows = [found.row(position)[:_THUMBNAIL_BYTES] for position in range(len(self.paths))]
        return np.array(rows, np.uint8).reshape(-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3)

    def _decode(self, position: int) -> Record:
        picture = read_image(self.paths[position], self.size)
        _require_unchanged(self.paths[position], self.digests[position])
        return Record(picture.geometry, picture.thumbnail.tobytes() + picture.pixels.tobytes())


@dataclass(frozen=True)
class MaskCache:
    cache_dir: Path
    size: int
    sources: Sequence[MaskSource]
    digests: Sequence[str]  # of the file, or of the region

    def fetch(self) -> Found:
        keys = [
            key_of(digest, source.image, source.frame, source.stated_frame, source.inverted)
            for digest, source in zip(self.digests, self.sources, strict=True)
        ]
        store = Store(self.cache_dir, f"masks-{self.size}", _MASK_FACTS, _packed_bytes(self.size))
        return store.fetch(keys, self._decode, "Caching masks")

    def conditioned(self, conditioning: Conditioning, size: int) -> Rows:
        return Rows(partial(self._derive, conditioning, size), (size, size), bool)

    def measured(
        self, name: str, groups: Groups, measure: Measure, width: int = 1, conditioning: Conditioning = "none"
    ) -> NDArray[np.float64]:
        """[groups, width]: the numbers that `measure` gives for each group's masks, cached under `name`."""
        masks = self.conditioned(conditioning, self.size)
        contents = masks.facts["key"].tolist()
        keys = [key_of(*(contents[row] for row in group)) for group in groups]
        store = Store(self.cache_dir, f"{name}-{self.size}-{conditioning}", (("values", f"({width},)<f8"),))
        title = f"Measuring {name} ({conditioning})"
        found = store.fetch(keys, lambda at: Record((measure([masks[row] for row in groups[at]]),)), title)
        return found.facts["values"]

    def read(self, position: int) -> LinedUpMask:
        """Read one mask from its file, at its true size."""
        source = self.sources[position]
        mask = read_mask(source)
        if not source.region and not source.parts:
            _require_unchanged(str(source.path), self.digests[position])
        return mask

    def _derive(self, conditioning: Conditioning, size: int) -> Found:
        if conditioning == "none" and size == self.size:
            return _whole(self.fetch())
        resizing = size != self.size
        parent = self.conditioned(conditioning if resizing else "none", self.size)

        def make(position: int) -> Record:
            mask = parent[position]
            derived = resize_mask(mask, size, size) if resizing else condition(mask, conditioning)
            return Record((), np.packbits(derived).tobytes())

        store = Store(self.cache_dir, f"masks-{self.size}-{conditioning}-{size}", (), _packed_bytes(size))
        title = "Resizing masks" if resizing else f"Conditioning masks ({conditioning})"
        return store.fetch(parent.facts["key"].tolist(), make, title)

    def _decode(self, position: int) -> Record:
        lesion, turned, appearance = self.read(position)
        small = resize_mask(lesion, self.size, self.size)
        row = np.packbits(small).tobytes()
        area = np.count_nonzero(small) / small.size
        return Record((sha256(row).hexdigest()[:32], area, turned, *appearance), row)


def landmark_rows(cache_dir: Path, paths: Sequence[str], digests: Sequence[str]) -> list[np.void]:
    """The LANDMARKS of each image, memory-mapped. They do not depend on any working size."""

    def describe(position: int) -> Record:
        pixels, _ = read_displayed(paths[position], SIDE)
        _require_unchanged(paths[position], digests[position])
        return Record((), landmarks_of(pixels).tobytes())

    store = Store(cache_dir, "landmarks", row_bytes=LANDMARKS.itemsize)
    found = _whole(store.fetch(digests, describe, "Finding landmarks"))
    return [found.row(position).view(LANDMARKS)[0] for position in range(len(paths))]


def _require_unchanged(path: str, digest: str) -> None:
    """Pixels are stored under a digest only if they came from those very bytes."""
    if file_digest(path) != digest:
        raise BadFile(path, "changed while in use")


def _whole(found: Found) -> Found:
    if found.problems:
        listing = some_of(sorted(set(found.problems.values())), 20, "\n  ")
        raise UserError(f"These files cannot be used:\n  {listing}\nFix them, and run the command again.")
    return found


def _packed_bytes(size: int) -> int:
    return (size * size + 7) // 8
