"""Time `audit` against a loop of Pillow, scikit-image and scikit-learn.

The data are copies of full-size ISIC images. Each copy has other bytes and two simulated masks of its own,
so the cache can share no work between copies. The loop reads no image and writes no report. It is timed on
a sample with every original once, and its time beyond starting is scaled to all the images.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.processes import timed, timed_command

PLAIN = """
import json, sys, time
import numpy as np
from PIL import Image
from skimage.morphology import convex_hull_image, footprint_rectangle, opening
from sklearn.metrics import cohen_kappa_score

def read(path, conditioning):
    mask = np.asarray(Image.open(path).convert("L").resize((256, 256), Image.Resampling.BOX)) > 127
    if conditioning != "none":
        mask = opening(mask, footprint_rectangle((5, 5)))
    return (convex_hull_image(mask) if conditioning == "convex_hull" else mask).ravel()

start, folder, ids = time.perf_counter(), sys.argv[1], sys.argv[2:]
kappas = [
    cohen_kappa_score(*(read(f"{folder}/{id}_segmentation_{k}.png", conditioning) for k in (0, 1)))
    for conditioning in ("none", "opening", "convex_hull")
    for id in ids
]
print(json.dumps([time.perf_counter() - start, kappas]))
"""


def write_copy(number: int, image: Path, root: Path) -> str:
    """The image with a comment in its header, its mask shifted, and that mask grown and shifted further."""
    image_id, content = f"copy{number:05}", image.read_bytes()
    comment = b"\xff\xfe" + (2 + len(image_id)).to_bytes(2) + image_id.encode()
    (root / "inputs" / f"{image_id}.jpg").write_bytes(content[:2] + comment + content[2:])
    mask = cv2.imread(str(image.parents[1] / "masks" / f"{image.stem}_segmentation.png"), 0)
    rng = np.random.default_rng(number)
    grown = cv2.dilate(mask, np.ones((rng.integers(3, 20),) * 2, np.uint8))
    for k, drawn in enumerate((mask, grown)):
        # No two copies get the same shift.
        shift = number // 20 + k * rng.integers(len(mask) // 20), number % 20
        path = root / "targets" / f"{image_id}_segmentation_{k}.png"
        Image.fromarray(np.roll(drawn, shift, (0, 1))).save(path)  # compressed as the originals are
    return image_id


def compare(images: list[Path], count: int, folder: Path) -> None:
    root = folder / "data"
    for name in ("inputs", "targets"):
        (root / name).mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        ids = list(pool.map(write_copy, range(count), cycle(images), repeat(root)))
    sample = ids[: len(images)]
    print(f"{count} full-size images with two masks each, three conditionings, whole processes")

    wall, _, output = timed(f"plain loop on {len(sample)} images", "-c", PLAIN, root / "targets", *sample)
    looping, kappas = json.loads(output)
    plain = wall + looping * (count / len(sample) - 1)
    print(f"    {plain:.0f} s when scaled to {count}")
    for state, cache, report in ("cold", 0, True), ("cached", 0, True), ("cold", 1, False):
        keys = f"data.root={root}", f"cache_dir={folder / f'cache{cache}'}", f"output_dir={folder / state}"
        ours = timed_command(f"audit, {state}, report={report}", "audit", *keys, f"report={report}").wall
        print(f"    {plain / ours:.1f}x")
    found = pd.read_csv(folder / "cached" / "agreement.csv").query("image_id in @sample")["kappa"]
    print(f"  Kappas differ by at most {np.abs(found - kappas).max():.1g}; Pillow's resize is not exact")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds isic_fullsize")
    parser.add_argument("--count", type=int, default=400, help="of images")
    options = parser.parse_args()
    if not (originals := sorted((options.data / "isic_fullsize" / "images").glob("*.jpg"))):
        sys.exit(f"No images in {options.data / 'isic_fullsize' / 'images'}")
    with TemporaryDirectory() as scratch:
        compare(originals, options.count, Path(scratch))
