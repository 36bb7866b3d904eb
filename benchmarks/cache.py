"""The cache against its targets: `python -m benchmarks.cache --data ../shared/data [--growth]`.

Every figure comes from a process of its own, after its imports, with the files in the page cache.
"""

import argparse
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import joblib
import numpy as np
from PIL import Image, ImageDraw
from tqdm import trange

from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.splits.cases import find_cases

REPEATS = 5


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # peak resident memory, above what the imports took


def _timed(work: Callable[..., object], arguments: tuple, cores: int | None, repeats: int) -> Cost:
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work(*arguments)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(*np.median(times, axis=0), (peak - before) / 1024)


def cost(work: Callable[..., object], *arguments: object, cores: int | None = None, repeats: int = 1) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_timed, work, arguments, cores, repeats).result()


def plain_pillow(root: Path) -> None:
    for path in [*root.glob("images/*"), *root.glob("masks/*")]:
        with Image.open(path) as image:
            np.asarray(image.resize((256, 256)))


def first_pass(root: Path) -> None:
    with TemporaryDirectory() as cache_dir:
        set_up(root, Path(cache_dir))


def set_up(root: Path, cache_dir: Path, size: int = 256) -> None:
    dataset = load_dataset(DataSettings(root=(root,), size=size, mask_size=size), cache_dir)
    dataset.pixels(), dataset.conditioned("none"), dataset.kappas("none"), dataset.digest


def search(root: Path, cache_dir: Path, size: int) -> None:
    find_cases([load_dataset(DataSettings(root=(root,), size=size, mask_size=size), cache_dir)])


def report_first_pass(root: Path) -> None:
    plain = cost(plain_pillow, root, cores=1, repeats=REPEATS)
    one = cost(first_pass, root, cores=1, repeats=REPEATS)
    every = cost(first_pass, root, repeats=REPEATS)
    print(f"First pass over {root.name}, images and masks")
    print(f"  Pillow open and resize, 1 core  {plain.wall:6.2f} s ({plain.cpu:.2f} s CPU)")
    print(f"  cache, 1 core                   {one.wall:6.2f} s ({one.cpu:.2f} s CPU)")
    print(f"  per core: {plain.wall / one.wall:.2f}x ({plain.cpu / one.cpu:.2f}x by CPU time); target 2x")
    print(f"  on {joblib.cpu_count()} cores: {every.wall:.2f} s, {one.wall / every.wall:.2f}x one core")


def report_set_up(root: Path) -> None:
    with TemporaryDirectory() as cache_dir:
        first = cost(set_up, root, Path(cache_dir))
        cached = cost(set_up, root, Path(cache_dir))
    print(f"Set-up of {root.name}")
    print(f"  first pass {first.wall:6.2f} s ({first.cpu:.2f} s CPU)")
    print(f"  cached     {cached.wall:6.2f} s ({cached.cpu:.2f} s CPU); target under 3 s")


def write_synthetic(root: Path, count: int) -> None:
    """Small synthetic images, each a dark ellipse on mottled skin, with their masks."""
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    for number in trange(count, desc="Writing synthetic images"):
        mask = Image.new("L", (64, 48))
        ImageDraw.Draw(mask).ellipse(random.integers((4, 4, 38, 28), (26, 20, 60, 44)).tolist(), fill=255)
        shades = random.normal((210, 160, 140), 15, (12, 16, 3)).clip(0, 255).astype(np.uint8)
        skin = Image.fromarray(shades).resize(mask.size)
        Image.composite(skin.point(lambda value: value // 2), skin, mask).save(root / f"images/{number}.jpg")
        mask.save(root / f"masks/{number}.png")
    time.sleep(2)  # files younger than this are hashed at every load


def report_growth(counts: list[int]) -> None:
    costs: dict[str, list[Cost]] = {"first pass": [], "cached set-up": [], "set-up and duplicate search": []}
    for count in counts:
        with TemporaryDirectory() as folder:
            root, cache_dir = Path(folder, "synthetic"), Path(folder, "cache")
            write_synthetic(root, count)
            for step, work in zip(costs.values(), (set_up, set_up, search), strict=True):
                step.append(cost(work, root, cache_dir, 64))
    print(f"From {counts[0]:,} to {counts[1]:,} synthetic images; linear is {counts[1] / counts[0]:g}x")
    for name, (few, many) in costs.items():
        print(
            f"  {name:28} {few.cpu:6.2f} s to {many.cpu:6.2f} s CPU ({many.cpu / few.cpu:.1f}x), "
            f"{few.megabytes:5.0f} MB to {many.megabytes:5.0f} MB "
            f"({many.megabytes / max(few.megabytes, 1):.1f}x)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds isic_fullsize/ and ham10000/")
    parser.add_argument("--growth", action="store_true", help="compare two numbers of synthetic images")
    parser.add_argument("--counts", type=int, nargs=2, default=[10_000, 100_000])
    arguments = parser.parse_args()
    if not (arguments.data or arguments.growth):
        parser.error("give --data, --growth or both")
    if arguments.data:
        report_first_pass(arguments.data / "isic_fullsize")
        report_set_up(arguments.data / "ham10000")
    if arguments.growth:
        report_growth(arguments.counts)


if __name__ == "__main__":
    main()
