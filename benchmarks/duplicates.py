"""Both errors of the duplicate search, and its cost: `python -m benchmarks.duplicates --data ../shared/data`.

The thresholds were chosen on the images with even ISIC numbers, so copies are made of odd ones.
"""

import argparse
import time
import tracemalloc
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling
from tqdm import tqdm

from lesion_agreement.data.pixels.reading import read_image
from lesion_agreement.data.splits.duplicates import near_duplicates

REDUCED_SETS = ("isic_multi", "isic_single", "isic_test")
COPIES = (  # the new size (None keeps it), the filter, the JPEG quality
    (None, Resampling.NEAREST, 75),
    (None, Resampling.NEAREST, 30),
    (None, Resampling.NEAREST, 15),
    ((400, 300), Resampling.BICUBIC, 75),
    ((224, 224), Resampling.BILINEAR, 75),
    ((128, 128), Resampling.NEAREST, 75),
    ((100, 75), Resampling.BILINEAR, 50),
    ((64, 64), Resampling.LANCZOS, 75),
)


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
        f"Pairs of different lesions joined among {len(paths):,} HAM10000 images: {len(wrong)} "
        f"(and {len(pairs) - len(wrong)} pairs of one lesion)"
    )
    for i, j in wrong:
        print(f"  {paths[i].stem} ~ {paths[j].stem}")


def report_made_copies(paths: Sequence[Path]) -> None:
    originals = thumbnails(paths)
    print(f"Copies found, of {len(paths):,} images with odd numbers:")
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "copy.jpg"
        for size, resampling, quality in COPIES:
            copies = []
            for path in tqdm(paths, "Copying", leave=False, disable=None):
                with Image.open(path) as image:
                    image.resize(size or image.size, resampling).save(copy, quality=quality)
                copies.append(thumbnail(copy))
            first, second = near_duplicates(np.concatenate([originals, copies])).T
            change = f"{size[0]}x{size[1]}, {resampling.name.lower()}" if size else "same size"
            print(f"  {change}, quality {quality}: {np.count_nonzero(second - first == len(paths)):,}")


def report_growth(pictures: NDArray[np.uint8]) -> None:
    """Turned, mirrored and darkened images stand in for 100,000 different ones."""
    turned = [
        np.rot90(pictures[:10_000, ::step], turns, axes=(1, 2)) for step, turns in product((1, -1), range(4))
    ]
    darkened = [
        cv2.convertScaleAbs(part.reshape(-1, 96), alpha=0.85).reshape(part.shape) for part in turned[:2]
    ]
    many = np.concatenate(turned + darkened)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data

    reduced = [path for name in REDUCED_SETS for path in sorted(data.glob(f"{name}/inputs/*.jpg"))]
    ham = sorted(data.glob("ham10000/images/*.jpg"))
    if not (reduced and ham):
        parser.error(f"{data} must hold the folders isic_fullsize, {', '.join(REDUCED_SETS)} and ham10000")
    report_real_copies(sorted(data.glob("isic_fullsize/images/*.jpg")), reduced)
    ham_thumbnails = thumbnails(ham)
    report_false_joins(ham, ham_thumbnails, data / "ham10000" / "HAM10000_metadata.csv")
    report_made_copies([path for path in reduced + ham[::5] if int(path.stem[5:12]) % 2])
    report_growth(ham_thumbnails)


if __name__ == "__main__":
    main()
