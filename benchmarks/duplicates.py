"""Both errors of the duplicate search, and its cost: `python -m benchmarks.duplicates --data ../shared/data`.

The limit was chosen on the images with even ISIC numbers, so copies are made of odd ones.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Sequence
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageOps
from PIL.Image import Resampling, Transpose
from tqdm import tqdm

from lesion_agreement.data.splits.duplicates import perceptual_hashes, similar_pairs
from lesion_agreement.pixels.reading import read_image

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
