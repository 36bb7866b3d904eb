"""Pictures of the same skin: crops, padded, turned and mirrored copies, and second photographs.

An index of all images' points proposes pairs, and each is then compared in full. Nothing is fitted to the
data, so a verdict depends on its two images alone, unless all that they share is also in a crowd of
dozens of others. `benchmarks/duplicates.py` measures both errors.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.cache.arrays import landmark_rows
from lesion_agreement.data.cache.derived_files import derived_folder, write_derived
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.duplicates import MIXER, Pairs, bucket_mates
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.landmarks import code_distances, show_same_skin, stand_still
from lesion_agreement.progress import Progress

_SEARCHES = "same-lesion"
_TABLES = 256
_ROUND_STARTS = (1, 2, 4, 8, *range(16, _TABLES, 16))  # short at first, when crowds are still in the search
_ENOUGH_MATCHES = 16  # of one point
_KEY_BITS = 13  # a table sorts the points by this many bits of each half of their codes
_MANY_MATCHES = 10
_LEAST_STEP = 6  # pixels between two matches; nearer ones are one feature, such as a letter on a ruler
_MAX_DISTANCE = 56  # of 256 bits
_MAX_WORD_DISTANCE = 17  # a quick first test, on 64 of them that no table sorts by


def same_lesion_pairs(datasets: Sequence[Dataset]) -> Pairs:
    """[k, 2]: the images that show the same skin, numbered through the data sets in turn.

    Equal files are not paired with each other, and only the first of them with other images.
    """
    all_digests = [digest for dataset in datasets for digest in dataset.images["digest"].tolist()]
    rows = {digest: row for row, digest in reversed(list(enumerate(all_digests)))}
    if len(rows) < 2:
        return np.zeros((0, 2), np.intp)
    cache_dir = datasets[0].cache_dir
    pairs = _earlier_pairs(rows, cache_dir)
    if pairs is None:
        # An order by content makes the search the same for any names and order of the files.
        digests, paths = sorted(rows), [path for dataset in datasets for path in dataset.images["path"]]
        found = matching_pairs(landmark_rows(cache_dir, [paths[rows[each]] for each in digests], digests))
        pairs = [[digests[first], digests[second]] for first, second in found]
        record = json.dumps({"images": digests, "pairs": pairs}).encode()
        write_derived(derived_folder(cache_dir, _SEARCHES) / f"{key_of(digests)}.json", record)
    among_these = [sorted((rows[one], rows[other])) for one, other in pairs if one in rows and other in rows]
    return np.array(sorted(among_these), np.intp).reshape(-1, 2)


def _earlier_pairs(digests: Collection[str], cache_dir: Path) -> list[list[str]] | None:
    """The pairs of digests from a cached search that took in all of these images, and perhaps others."""
    for path in sorted(derived_folder(cache_dir, _SEARCHES).glob("*.json")):
        with suppress(OSError, ValueError):  # deleted meanwhile, another user's, or damaged
            search = json.loads(path.read_bytes())
            if set(search["images"]).issuperset(digests):
                return search["pairs"]
    return None


def matching_pairs(pictures: Sequence[np.void]) -> Pairs:
    """[k, 2]: the positions of the LANDMARKS that show the same skin.

    Of equal ones only the first takes part. The hash joins the others, and a crowd of them is slow to search.
    """
    firsts = {hash(pictures[at].tobytes()): at for at in reversed(range(len(pictures)))}
    distinct = np.array(sorted(firsts.values()))
    pictures = [pictures[at] for at in distinct]
    proposed = _proposals(pictures).tolist()

    def verdict(proposal: list[int]) -> bool:
        first, second, mirrored = proposal
        return show_same_skin(pictures[first], pictures[second], bool(mirrored))

    verdicts = np.fromiter(on_all_cores(verdict, proposed, "Comparing pictures"), bool)
    return distinct[np.unique(np.array(proposed, np.intp).reshape(-1, 3)[verdicts, :2], axis=0)]


def _proposals(pictures: Sequence[np.void]) -> NDArray[np.intp]:
    """[k, 3]: two pictures with many matches or two that move alike, and whether one is mirrored."""
    points = np.stack([each["points"] for each in pictures])
    n_pictures, n_points = points.shape
    shape = n_pictures, n_pictures, 2, n_points, n_points
    matches = _matches(points, shape)

    def motion(numbers: NDArray[np.intp]) -> tuple[NDArray[np.complex64], ...]:
        """Where each match starts and ends, and its turn and zoom."""
        first, second, mirrored, ours, theirs = np.unravel_index(numbers, shape)
        start, frame = points["place"][first, ours], points["frame"][first, ours]
        start, frame = np.where(mirrored, np.conj([start, frame]), [start, frame])
        return start, points["place"][second, theirs], points["frame"][second, theirs] / frame

    pairs, counts = np.unique(matches // n_points**2, return_counts=True)
    few = matches[np.repeat(counts < _MANY_MATCHES, counts)]
    ones, others = few[bucket_mates(few // n_points**2)]
    (start, end, turn), (other_start, other_end, other_turn) = motion(ones), motion(others)
    step, expected_step = other_end - end, (other_start - start) * (turn + other_turn) / 2
    alike = (np.abs(other_turn / turn - 1) < 0.4) & (np.abs(step - expected_step) < 0.3 * np.abs(step))
    alike &= np.abs(step) > _LEAST_STEP
    proposed = np.union1d(pairs[counts >= _MANY_MATCHES], ones[alike] // n_points**2)
    return np.column_stack(np.unravel_index(proposed, shape[:3]))


def _matches(points: NDArray[np.void], shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Points of two pictures whose codes are close, by locality-sensitive hashing.

    A match is a flat index into `shape`: the two pictures, whether it is mirrored, and their two points.
    """
    chosen = np.random.RandomState(0).random_sample((_TABLES, 2, 64)).argsort() < _KEY_BITS
    tables = np.packbits(chosen, axis=-1).view("<u8")[..., 0]
    found, searching = np.zeros(0, np.intp), points["frame"] != 0
    for masks in Progress(np.split(tables, _ROUND_STARTS), "Searching for the same lesion"):
        found = np.concatenate([found, *_in_tables(points, searching, masks, shape)])
        found = np.unique_counts(found).values  # this sorts, which is far faster than np.unique's hashing
        # A plain blob matches blobs everywhere. Searching on with it would take quadratic time.
        first, second, _, ours, theirs = np.unravel_index(found, shape)
        ends = np.ravel_multi_index(([first, second], [ours, theirs]), points.shape)
        searching &= np.bincount(ends.ravel(), minlength=points.size).reshape(points.shape) < _ENOUGH_MATCHES
    return found


def _in_tables(
    points: NDArray[np.void], searching: NDArray[np.bool_], masks: NDArray[np.uint64], shape: tuple[int, ...]
) -> Iterator[NDArray[np.intp]]:
    """The matches among the `searching` points in each table, which `masks` gives as its bits."""
    flat, used = points.ravel(), np.flatnonzero(searching)
    even, other_even, odd = (flat["code"][used, word] for word in range(3))
    numbers = np.arange(len(used), dtype=np.uint64)
    number_bits = np.uint64(2 ** len(flat).bit_length() - 1)
    for even_mask, odd_mask in masks:
        # Mirroring inverts the odd half, so the lesser of its two forms is the same for both.
        keys = odd & odd_mask
        np.minimum(keys, keys ^ odd_mask, out=keys)
        keys = ((even & even_mask) * MIXER + keys) * MIXER & ~number_bits | numbers
        keys.sort()
        order = (keys & number_bits).view(np.intp)
        keys &= ~number_bits
        mates = used[order[bucket_mates(keys, other_even.take(order), _MAX_WORD_DISTANCE)]]
        (first, second), (ours, theirs) = np.divmod(mates, shape[-1])
        one, other = flat.take(mates)
        distances = code_distances(one["code"], other["code"])
        close = (distances.min(axis=0) <= _MAX_DISTANCE) & (first != second) & ~stand_still(one, other)
        yield np.ravel_multi_index((first, second, distances.argmin(axis=0), ours, theirs), shape)[close]
