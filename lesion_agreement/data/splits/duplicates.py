"""Near-duplicate images: renamed, rescaled, recompressed, mirrored, quarter-turned or brightened copies.

Dermoscopy images share their broad shape, a dark blob on pale skin, so a perceptual hash of their fine
pattern decides. `benchmarks/duplicates.py` measures both kinds of error.
"""

from functools import reduce
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint8]  # [n, 32]; zeros for an image that is flat or unknown
Pairs = NDArray[np.intp]

HASH_BYTES = 32
_MAX_DISTANCE = 56  # of 256 bits

# The index: each table sorts the images by 20 of the 64 bits of the lowest frequencies.
_TABLES = 256
_MAX_LOW_DISTANCE = 14  # a quick first test, on those 64
_NEIGHBORS = 32  # compared within a bucket, so that a crowd of copies takes linear time

MIXER = np.uint64(0x9E3779B97F4A7C15)  # spreads the chosen bits over the high ones
_CHUNK = 256


def _blur(sigma: float) -> NDArray[np.float32]:
    weights = np.exp(-((np.arange(32)[:, None] - np.arange(32)) ** 2) / (2 * sigma**2))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_NARROW, _WIDE = _blur(1), _blur(1.5)
_COSINES = np.cos(np.outer(np.arange(16), np.arange(32) + 0.5) * np.pi / 32).astype(np.float32)


def perceptual_hashes(thumbnails: NDArray[np.uint8]) -> Hashes:
    """The signs of the 16x16 lowest cosine frequencies of each image's detail. Checkpoints store them."""
    hashes = np.zeros((len(thumbnails), HASH_BYTES), np.uint8)
    for start in range(0, len(thumbnails), _CHUNK):
        rows = thumbnails[start : start + _CHUNK].reshape(-1, 32, 3)
        grey = cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).reshape(-1, 32, 32).astype(np.float32)
        detail = grey - _along_both_axes(_NARROW, grey)
        contrast = _along_both_axes(_WIDE, np.abs(detail))
        # Faint skin counts as much as a lesion's edge, and a black rim, which many images share, less.
        signs = _along_both_axes(_COSINES, detail / (2 + contrast + contrast**2 / 3)) > 0
        signs[np.abs(detail).max(axis=(1, 2)) < 1] = False
        hashes[start : start + _CHUNK] = np.packbits(signs).reshape(-1, HASH_BYTES)
    return hashes


def _along_both_axes(matrix: NDArray[np.float32], images: NDArray) -> NDArray[np.float32]:
    return matrix @ (images.reshape(-1, 32) @ matrix.T).reshape(len(images), 32, -1)


def similar_pairs(hashes: Hashes) -> Pairs:
    """The sorted index pairs, i < j, that are copies in some orientation, by locality-sensitive hashing.

    Whether a pair is listed depends on its two images alone, except in a crowd of more than 33
    that are all but equal: that one is linked by a chain of pairs, not by every pair.
    """
    rows = np.flatnonzero(hashes.any(axis=1))
    # An order by content keeps the chains through a crowd the same for any order of the files.
    rows = rows[np.lexsort(hashes[rows].view(">u8").T)]
    words = _orientations(hashes[rows]).reshape(-1, 4)  # by place: 8 * row + orientation
    low = words[:, 0].copy()
    forms = [(low[turn::8].copy(), np.arange(turn, len(low), 8, dtype=np.uint64)) for turn in range(8)]
    place_bits = np.uint64(2 ** len(low).bit_length() - 1)
    found: set[int] = set()  # first * n + second
    for mask in _table_masks():
        # The least of the eight orientations' keys is the same for a turned copy.
        keys = np.sort(reduce(np.minimum, ((bits & mask) * MIXER & ~place_bits | at for bits, at in forms)))
        order = (keys & place_bits).astype(np.intp)
        first, second = order[bucket_mates(keys & ~place_bits, low[order], _MAX_LOW_DISTANCE)]
        close = np.bitwise_count(words[first] ^ words[second]).sum(axis=1) <= _MAX_DISTANCE
        found.update((first[close] // 8 * len(rows) + second[close] // 8).tolist())
    pairs = rows[np.column_stack(np.divmod(np.fromiter(found, np.intp), len(rows)))]
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _orientations(hashes: Hashes) -> NDArray[np.uint64]:
    """[n, 8, 4]: each hash as its image's mirrored and turned forms would have it, in 8x8 blocks.

    Mirroring changes the sign of the odd frequencies along that axis.
    """
    signs = np.unpackbits(hashes, axis=1).reshape(-1, 16, 16)
    mirrors = [_blocks(np.add.outer(*np.outer(axes, range(16))) % 2) for axes in product((0, 1), repeat=2)]
    forms = _blocks(signs), _blocks(signs.swapaxes(1, 2))
    return np.stack([form ^ mirror for form in forms for mirror in mirrors], axis=1)


def _blocks(bits: NDArray) -> NDArray[np.uint64]:
    lines = np.packbits(bits.ravel()).reshape(-1, 2, 8, 2)
    return np.ascontiguousarray(lines.swapaxes(2, 3)).view("<u8").reshape(-1, 4)


def _table_masks() -> NDArray[np.uint64]:
    """Symmetric about the diagonal, so that a quarter turn keeps the chosen bits among themselves."""
    random = np.random.RandomState(0)  # unlike Generator, its stream is frozen; splits depend on it
    masks = np.zeros((_TABLES, 16, 16), bool)
    chosen = random.random_sample((_TABLES, 28)).argsort(axis=1) < 10
    above, below = np.triu_indices(8, 1)
    masks[:, above, below] = masks[:, below, above] = chosen
    return _blocks(masks)[:, 0]


def bucket_mates(buckets: NDArray, words: NDArray[np.uint64] | None = None, most_bits: int = 0) -> Pairs:
    """[2, k]: each position of a sorted array with the next few that have the same value.

    With `words`, only those whose words differ in at most `most_bits`.
    """
    mates = []
    starts = np.flatnonzero(buckets[:-1] == buckets[1:])
    for gap in range(1, _NEIGHBORS + 1):
        starts = starts[starts + gap < len(buckets)]
        close = starts = starts[buckets[starts] == buckets[starts + gap]]
        if words is not None:
            close = starts[np.bitwise_count(words[starts] ^ words[starts + gap]) <= most_bits]
        mates.append(np.stack([close, close + gap]))
        if not len(starts):
            break
    return np.hstack(mates)
