"""Time `evaluate` on full-size masks against isic-challenge-scoring (target 2x) and MedPy (target 10x).

The predictions are simulated: each true mask, shifted and with a wavy outline.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

OFFICIAL = """
import json, pathlib, sys
from isic_challenge_scoring import SegmentationScore
print(json.dumps(SegmentationScore.from_dir(*map(pathlib.Path, sys.argv[1:])).macro_average.to_dict()))
"""


def write_inputs(masks: list[Path], copies: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name in ("truth", "predictions"):
        (folder / name).mkdir()
    for number, path in enumerate(masks):
        truth = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        small = cv2.resize(truth, (256, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
        soft = cv2.GaussianBlur(np.roll(small, rng.integers(-5, 6, 2), (0, 1)), (0, 0), 6)
        soft += cv2.resize(rng.uniform(-80, 80, (16, 16)), (256, 256), interpolation=cv2.INTER_CUBIC)
        predicted = (cv2.resize(soft, truth.shape[::-1]) > 128) * np.uint8(255)
        contents = {"truth": path.read_bytes(), "predictions": cv2.imencode(".png", predicted)[1].tobytes()}
        for copy in range(copies):
            for name, content in contents.items():
                (folder / name / f"ISIC_{copy:03}{number:04}_segmentation.png").write_bytes(content)


def timed(title: str, *arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
    print(f"  {title}: {wall:.1f} s ({cpu:.1f} s of CPU time), peak {used.ru_maxrss / 1024:.0f} MB")
    return wall, output


def compare_commands(folder: Path) -> None:
    truth, predictions = folder / "truth", folder / "predictions"
    print(f"{len(list(truth.iterdir()))} masks, whole processes")
    theirs, output = timed("isic-challenge-scoring", "-c", OFFICIAL, truth, predictions)
    keys = f"predictions={predictions}", f"data.root={truth}", f"output_dir={folder}"
    ours, _ = timed("evaluate, with distances and intervals", "-m", "lesion_agreement.evaluate", *keys)
    error = json.loads((folder / "summary.json").read_text())["jaccard"] - json.loads(output)["jaccard"]
    print(f"  {theirs / ours:.1f}x (target 2x); Jaccard differs by {abs(error):.1g}")


def compare_distances(folder: Path, count: int) -> None:
    # Late: a child process inherits this one's peak memory.
    from medpy.metric.binary import assd, hd95

    from lesion_agreement.masks.boundary import surface_distances

    ours = theirs = error = 0.0
    paths = sorted((folder / "truth").iterdir())[:count]
    for path in paths:
        pair = [cv2.imread(str(folder / name / path.name), 0) > 128 for name in ("predictions", "truth")]
        start = time.process_time()
        found = surface_distances(*pair)
        middle = time.process_time()
        expected = hd95(*pair), assd(*pair)
        ours, theirs = ours + middle - start, theirs + time.process_time() - middle
        error = max(error, *np.abs(np.subtract(found, expected)))
    print(f"HD95 and ASSD of {len(paths)} masks, CPU time: MedPy {theirs:.1f} s, ours {ours:.2f} s")
    print(f"  {theirs / ours:.0f}x (target 10x); they differ by at most {error:.1g} pixels")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds isic_fullsize/masks")
    parser.add_argument("--copies", type=int, default=4, help="of each mask, for the commands")
    parser.add_argument("--distances", type=int, default=16, help="how many masks MedPy gets")
    options = parser.parse_args()
    if not (masks := sorted((options.data / "isic_fullsize" / "masks").glob("*.png"))):
        sys.exit(f"No masks in {options.data / 'isic_fullsize' / 'masks'}")
    with TemporaryDirectory() as scratch:
        write_inputs(masks, options.copies, Path(scratch))
        compare_commands(Path(scratch))
        compare_distances(Path(scratch), options.distances)
