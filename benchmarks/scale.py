"""Time and peak memory of audit, train, analyze and predict at ten times the paper's 2,233 images.

The images are synthetic, small, and have two simulated masks each. So this measures what grows with their
number: listing, checks, the search for copies, the 256 px cache (4.4 GB under --scratch), tables and
reports. The network is tiny and takes a few steps, and predict uses one for 64 px, or its arithmetic would
hide all else.

With --probe it times `recipe=probe` on a tenth of the images and on all. A small encoder stands in for the
default, whose arithmetic is linear by construction and would take hours. Its features take 10 GB.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.processes import timed_command
from lesion_agreement.data.cache.contents import entries, in_units
from lesion_agreement.progress import Progress

HEIGHT, WIDTH = 192, 256
TRAINING = (
    *("model=linknet", "model.encoder=test_resnet", "model.pretrained=false"),
    *("trainer.max_epochs=1", "trainer.steps_per_epoch=5", "data.batch_size=4"),
)
PROBE = "recipe=probe", "model.encoder=mobilenetv3_large_100", "model.pretrained=false", "augmentation=none"
SWEEP = (
    "training_set=all,best",
    "seed=0,1",
    "data.size=256",
    "data.test_fraction=0.03",
    "data.val_fraction=0.01",
)


def write_lesion(number: int, root: Path) -> None:
    """A dark ellipse on blotchy skin, its outline, and another that is wider or narrower."""
    rng = np.random.default_rng(number)
    blotches = rng.integers(130, 256, (6, 8, 3), dtype=np.uint8)
    image = cv2.resize(blotches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    center, axes, angle = rng.uniform((90, 70), (166, 122)), rng.uniform(40, 110, 2), rng.uniform(0, 180)
    for annotator, scale in enumerate((1, rng.uniform(0.45, 1.25))):
        mask = cv2.ellipse(np.zeros((HEIGHT, WIDTH), np.uint8), (center, axes * scale, angle), 255, -1)
        cv2.imwrite(str(root / "targets" / f"synthetic{number:06}_segmentation_{annotator}.png"), mask)
        if not annotator:
            image[mask > 0] //= 3
    cv2.imwrite(str(root / "inputs" / f"synthetic{number:06}.jpg"), image)


def write_lesions(count: int, root: Path) -> Path:
    for name in ("inputs", "targets"):
        (root / name).mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        written = pool.map(write_lesion, range(count), repeat(root), chunksize=100)
        list(Progress(written, "Generating", count))
    return root


def measure(count: int, folder: Path) -> None:
    root, study, masks = write_lesions(count, folder / "data"), folder / "study", folder / "masks"
    print(f"{count:,} synthetic images of {WIDTH}x{HEIGHT} with two masks each, whole processes")

    data = f"data.root={root}", f"cache_dir={folder / 'cache'}"
    sweep = *data, *TRAINING, *SWEEP, f"output_dir={study}"
    timed_command("audit, cold", "audit", *data, f"output_dir={folder / 'audit'}")
    timed_command("train, 4 runs of 5 steps, each tested on 3% of the images", "train", *sweep)
    timed_command("train, with nothing left to do", "train", *sweep)
    timed_command("analyze", "analyze", f"study={study}")
    few = f"data.root={write_lesions(40, folder / 'few')}", f"cache_dir={folder / 'cache'}", "data.size=64"
    timed_command(
        "train, the 64 px network on 40 images", "train", *few, *TRAINING, f"output_dir={folder / 'small'}"
    )
    keys = f"checkpoint={folder / 'small'}", f"images={root / 'inputs'}", f"output_dir={masks}"
    timed_command("predict, all images", "predict", *keys)
    print(f"  {len(list(masks.glob('*.png'))):,} masks were written")


def measure_probe(count: int, folder: Path) -> None:
    root, cache = write_lesions(count, folder / "data"), folder / "cache"
    print(f"{count:,} synthetic images, recipe=probe, whole processes")
    keys = *PROBE, f"data.root={root}", f"cache_dir={cache}", f"output_dir={folder / 'study'}"
    timed_command("a first run, with all caching", "train", *keys)
    timed_command("a further run", "train", *keys, "seed=1")
    print(f"  features: {in_units(sum(entry.n_bytes for entry in entries(cache) if entry.is_features))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=22_000, help="of images")
    parser.add_argument("--scratch", type=Path, help="a folder with room; by default the system's")
    parser.add_argument("--probe", action="store_true")
    options = parser.parse_args()
    for count in (options.count // 10, options.count) if options.probe else (options.count,):
        with TemporaryDirectory(dir=options.scratch) as scratch:
            (measure_probe if options.probe else measure)(count, Path(scratch))
