"""Both errors and the cost of the hash for copies, and of the search for the same lesion.

    python -m benchmarks.duplicates --data ../shared/data [hash] [lesions] [others] [changes] [growth]

The hash's limit was chosen on the images with even ISIC numbers, so copies are made of odd ones. The
search was tuned on HAM10000's lesions with even numbers, so the odd ones are reported apart.
"""

import argparse
import re
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import cache
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageOps
from PIL.Image import Resampling, Transpose
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from lesion_agreement.data.splits.duplicates import perceptual_hashes, similar_pairs
from lesion_agreement.data.splits.same_lesion import matching_pairs
from lesion_agreement.pixels.landmarks import SIDE, landmarks_of
from lesion_agreement.pixels.reading import read_displayed, read_image

REDUCED_SETS = ("isic_multi", "isic_single", "isic_test")
Change = Callable[[Image.Image], Image.Image]


def near_duplicates(pictures: np.ndarray) -> np.ndarray:
    return similar_pairs(perceptual_hashes(pictures))


def resized(width: int, height: int, resampling: Resampling) -> Change:
    return lambda image: image.resize((width, height), resampling)


def brightened(gain: float) -> Change:
    return lambda image: ImageEnhance.Brightness(image).enhance(gain)


def cropped(share: float, left: float) -> Change:
    """Cut `share` of the width and of the height, `left` of that at the left and the top."""
    corners = np.array([left, left, left - 1, left - 1]) * share + (0, 0, 1, 1)
    return lambda image: image.crop((corners * (image.size * 2)).tolist())


COPIES: dict[str, tuple[Change, int]] = {  # with the JPEG quality
    **{f"quality {quality}": (Image.Image.copy, quality) for quality in (75, 30, 15)},
    "400x300": (resized(400, 300, Resampling.BICUBIC), 75),
    "224x224": (resized(224, 224, Resampling.BILINEAR), 75),
    "128x128, nearest": (resized(128, 128, Resampling.NEAREST), 75),
    "100x75, quality 50": (resized(100, 75, Resampling.BILINEAR), 50),
    "64x64": (resized(64, 64, Resampling.LANCZOS), 75),
    **{turn.name.lower(): (methodcaller("transpose", turn), 75) for turn in Transpose},
    **{f"brightness x{gain}": (brightened(gain), 75) for gain in (0.7, 1.2, 1.4)},
    "mirrored, brightness x1.2": (lambda image: brightened(1.2)(ImageOps.mirror(image)), 75),
    **{f"cropped by {share:.0%}, evenly": (cropped(share, 0.5), 75) for share in (0.02, 0.05, 0.1)},
    "cropped by 5%, at two sides": (cropped(0.05, 0), 75),
}
CHANGES: dict[str, Change] = {
    "cropped by 10%, evenly": cropped(0.1, 0.5),
    "cropped by 30%, at two sides": cropped(0.3, 0),
    "cropped by 50%, evenly": cropped(0.5, 0.5),
    "padded to a square": lambda image: ImageOps.pad(image, (200, 200)),
    "turned by 30 degrees": methodcaller("rotate", 30, Resampling.BILINEAR),
    "mirrored and cropped by 20%": lambda image: cropped(0.2, 0.5)(ImageOps.mirror(image)),
    "cropped by 20% and squashed to a square": lambda image: cropped(0.2, 0.5)(image).resize((200, 200)),
}


def thumbnail(path: Path) -> NDArray[np.uint8]:
    return read_image(path, 32).thumbnail


def thumbnails(paths: Sequence[Path]) -> NDArray[np.uint8]:
    return np.stack([thumbnail(path) for path in tqdm(paths, "Reading", leave=False, disable=None)])


def report_real_copies(full_size: Sequence[Path], reduced: Sequence[Path]) -> None:
    paths = [*full_size, *reduced]
    pairs = [(paths[i], paths[j]) for i, j in near_duplicates(thumbnails(paths))]
    found = {first for first, second in pairs if first in full_size and first.stem == second.stem}
    print(f"Full-size images joined to their reduced copy: {len(found)} of {len(full_size)}")
    for first, second in pairs:
        if first.stem != second.stem:
            kind = "equal files" if first.read_bytes() == second.read_bytes() else "different files"
            print(f"  also {first.parts[-3]}/{first.stem} ~ {second.parts[-3]}/{second.stem} ({kind})")


def report_false_joins(paths: Sequence[Path], pictures: NDArray[np.uint8], metadata: Path) -> None:
    lesions = pd.read_csv(metadata, index_col="image_id")["lesion_id"][[path.stem for path in paths]]
    pairs = near_duplicates(pictures)
    wrong = [(i, j) for i, j in pairs if lesions.iloc[i] != lesions.iloc[j]]
    print(
        f"Pairs with different lesion ids joined among {len(paths):,} HAM10000 images: {len(wrong)} "
        f"(and {len(pairs) - len(wrong)} pairs of one lesion)"
    )
    for i, j in wrong:
        print(f"  {paths[i].stem} ~ {paths[j].stem}")


def report_made_copies(paths: Sequence[Path]) -> None:
    originals = thumbnails(paths)
    print(f"Copies found, of {len(paths):,} images with odd numbers:")
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "copy.jpg"
        for name, (change, quality) in COPIES.items():
            copies = []
            for path in tqdm(paths, "Copying", leave=False, disable=None):
                with Image.open(path) as image:
                    change(image).save(copy, quality=quality)
                copies.append(thumbnail(copy))
            first, second = near_duplicates(np.concatenate([originals, copies])).T
            print(f"  {name}: {np.count_nonzero(second - first == len(paths)):,}")


def report_growth(pictures: NDArray[np.uint8]) -> None:
    """Images shifted around the frame stand in for 100,000 different ones."""
    many = np.concatenate([np.roll(pictures[:10_000], 3 * step, axis=(1, 2)) for step in range(10)])
    for part in (many[: len(many) // 10], many):
        seconds = []
        for _ in range(3):
            start = time.process_time()
            near_duplicates(part)
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        near_duplicates(part)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(
            f"{len(part):,} thumbnails: {np.median(seconds):.2f} s of CPU time, {peak / 1e6:.0f} MB at most"
        )


def report_hash(data: Path) -> None:
    reduced, ham = reduced_isic(data), sorted(data.glob("ham10000/images/*.jpg"))
    report_real_copies(sorted(data.glob("isic_fullsize/images/*.jpg")), reduced)
    ham_thumbnails = thumbnails(ham)
    report_false_joins(ham, ham_thumbnails, data / "ham10000" / "HAM10000_metadata.csv")
    report_made_copies([path for path in reduced + ham[::5] if int(path.stem[5:12]) % 2])
    report_growth(ham_thumbnails)


def reduced_isic(data: Path) -> list[Path]:
    return [path for name in REDUCED_SETS for path in sorted(data.glob(f"{name}/inputs/*.jpg"))]


@cache
def landmarks(path: Path) -> np.void:
    return landmarks_of(read_displayed(path, SIDE)[0])[()]


def same_skin(name: str, paths: Sequence[Path]) -> NDArray[np.intp]:
    """The pairs among `paths`. Prints their number, the largest group and the CPU time."""
    start, known = time.process_time(), landmarks.cache_info().currsize
    pictures = [landmarks(path) for path in tqdm(paths, "Reading", leave=False, disable=None)]
    middle, new = time.process_time(), landmarks.cache_info().currsize - known
    pairs = matching_pairs(pictures)
    print(
        f"{name}: {len(pairs):,} pairs among {len(paths):,} images, and at most "
        f"{np.bincount(groups(pairs, len(paths))).max()} in a group. An image takes "
        f"{1000 * (middle - start) / max(new, 1):.1f} ms to describe and "
        f"{1000 * (time.process_time() - middle) / len(paths):.1f} ms to search"
    )
    return pairs


def groups(pairs: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)[1]


def report_lesions(data: Path) -> None:
    """HAM10000's lesion ids are the truth, which the search never sees."""
    table = pd.read_csv(data / "ham10000" / "HAM10000_metadata.csv")
    ham = [data / "ham10000" / "images" / f"{name}.jpg" for name in table["image_id"]]
    pairs = same_skin("HAM10000", ham)
    with_copies = np.unique(np.vstack([pairs, near_duplicates(thumbnails(ham))]), axis=0)
    table["case"] = groups(with_copies, len(ham))
    first, second = table["lesion_id"].to_numpy()[with_copies.T]
    print(f"  with the hash's copies: {len(with_copies):,} pairs")
    odd = table["lesion_id"].str[-1].astype(int) % 2 == 1
    for name, part in {"even": table[~odd], "odd": table[odd], "all": table}.items():
        true, joined = (
            part.groupby(keys).size().map(lambda n: n * (n - 1) // 2).sum()
            for keys in (["lesion_id"], ["lesion_id", "case"])
        )
        found = np.count_nonzero((first == second) & np.isin(with_copies[:, 0], part.index))
        print(
            f"  {name} lesions: {found / true:.1%} of {true:,} pairs found, {joined / true:.1%} in one case"
        )
    print(f"  {np.count_nonzero(first != second)} pairs with different ids:")
    print("   ", ", ".join(f"{ham[i].stem} ~ {ham[j].stem}" for i, j in with_copies[first != second]))

    both = same_skin("HAM10000 and MILK10k", ham + sorted(data.glob("milk10k/images/*.jpg")))
    within, across = both[both[:, 1] < len(ham)], both[(both[:, 0] < len(ham)) & (both[:, 1] >= len(ham))]
    changed = set(map(tuple, within.tolist())) ^ set(map(tuple, pairs.tolist()))
    print(f"  {len(across):,} pairs join {len(set(across[:, 1])):,} images of MILK10k to HAM10000")
    print(f"  {len(changed)} verdicts within HAM10000 change with the further images")


def report_others(data: Path) -> None:
    same_skin(", ".join(REDUCED_SETS), reduced_isic(data))
    same_skin("isic2018", sorted(data.glob("isic2018/*_Input/*.jpg")))
    for name, patient_of in {"pad_ufes": "PAT_[0-9]+", "lidc": "LIDC-[0-9]+"}.items():
        paths = sorted(data.glob(f"{name}/images/*"))
        patients = np.array([re.findall(patient_of, path.stem)[0] for path in paths])
        first, second = patients[same_skin(name, paths).T]
        print(f"  {np.count_nonzero(first != second)} of them join two patients")


def report_changes(data: Path) -> None:
    paths = sorted(data.glob("ham10000/images/*[13579].jpg"))[::25]
    print(f"Changed copies found, of {len(paths):,} images with odd numbers:")
    with TemporaryDirectory() as folder:
        for name, change in CHANGES.items():
            copies = [Path(folder, f"{name} {path.name}") for path in paths]
            for path, copy in zip(paths, copies, strict=True):
                with Image.open(path) as image:
                    change(image).save(copy, quality=75)
            first, second = matching_pairs([landmarks(path) for path in paths + copies]).T
            print(f"  {name}: {np.count_nonzero(second - first == len(paths)):,}")


def report_search_growth(data: Path) -> None:
    """Ten copies of HAM10000's points, each with other bits of its codes inverted, stand in for 100,000.

    They meet only by chance, so this leaves out that unrelated lesions resemble each other a little.
    """
    real = np.array([landmarks(path) for path in sorted(data.glob("ham10000/images/*.jpg"))[:10_000]])
    many = np.tile(real, 10)
    for copy, codes in enumerate(np.split(many["points"]["code"], 10)):
        codes ^= np.random.default_rng(copy).integers(2**64, size=4, dtype=np.uint64)
    for count in 10_000, 100_000:
        start = time.process_time()
        matching_pairs(list(many[:count]))
        print(f"{count:,} images: {1000 * (time.process_time() - start) / count:.1f} ms each to search")


def main() -> None:
    reports = {
        "hash": report_hash,
        "lesions": report_lesions,
        "others": report_others,
        "changes": report_changes,
        "growth": report_search_growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(reports)}; by default all")
    arguments = parser.parse_args()
    if not (arguments.data / "ham10000").is_dir():
        parser.error(f"{arguments.data} lacks the folder ham10000")
    cv2.setNumThreads(1)
    for name in arguments.parts or reports:
        reports[name](arguments.data)


if __name__ == "__main__":
    main()
