"""Time `evaluate` against isic-challenge-scoring (target 2x on lesion masks) and MedPy (target 10x).

The predictions are simulated: each true mask, shifted and with a wavy outline, and noisy probabilities.
The attribute masks are simulated too: parts of the lesion masks, three of five empty.
"""

import argparse
import compileall
import csv
import json
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from medpy.metric.binary import assd, hd95

from benchmarks.processes import timed, timed_command
from lesion_agreement.masks.boundary import surface_distances

ATTRIBUTES = ("pigment_network", "negative_network", "streaks", "milia_like_cyst", "globules")
# By task: our score, and how the official scorer gets the same one.
OFFICIAL = {
    "segmentation": ("jaccard", "isic.SegmentationScore.from_dir(*paths).macro_average['jaccard']"),
    "attributes": ("pooled_jaccard", "task2.score(*paths)['overall']"),
    "diagnosis": (
        "balanced_accuracy",
        "isic.ClassificationScore.from_file(*paths, isic.ClassificationMetric.BALANCED_ACCURACY).overall",
    ),
}
PRELUDE = """
import pathlib, sys, pandas, isic_challenge_scoring as isic
from isic_challenge_scoring import task2
pandas.DataFrame.applymap = pandas.DataFrame.map  # gone in pandas 3
paths = map(pathlib.Path, sys.argv[1:])
"""


def simulated(truth: np.ndarray, rng: np.random.Generator, roughness: float = 80) -> np.ndarray:
    small = cv2.resize(truth, (256, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
    soft = cv2.GaussianBlur(np.roll(small, rng.integers(-5, 6, 2), (0, 1)), (0, 0), 6)
    soft += cv2.resize(
        rng.uniform(-roughness, roughness, (16, 16)), (256, 256), interpolation=cv2.INTER_CUBIC
    )
    return (cv2.resize(soft, truth.shape[::-1]) > 128) * np.uint8(255)


def png(mask: np.ndarray) -> bytes:
    return cv2.imencode(".png", mask)[1].tobytes()


def write_masks(task: str, masks: list[Path], copies: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name in ("truth", "predictions"):
        (folder / name).mkdir(parents=True)
    for number, path in enumerate(masks):
        lesion = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        pairs = {}
        if task == "segmentation":
            pairs["segmentation"] = path.read_bytes(), png(simulated(lesion, rng))
        for index, name in enumerate(ATTRIBUTES if task == "attributes" else ()):
            part = lesion & simulated(lesion // 2, rng, 200) if (index + number) % 5 < 2 else lesion * 0
            pairs[f"attribute_{name}"] = png(part), png(simulated(part, rng))
        for copy in range(copies):
            for kind, contents in pairs.items():
                for name, content in zip(("truth", "predictions"), contents, strict=True):
                    (folder / name / f"ISIC_{copy:03}{number:04}_{kind}.png").write_bytes(content)


def write_tables(labels: Path, count: int, folder: Path) -> None:
    header, *rows = list(csv.reader(labels.read_text().splitlines()))[: count + 1]
    one_hot = np.array([row[1:] for row in rows], float)
    odds = np.exp(2 * np.random.default_rng(0).normal(2 * one_hot))
    predicted = [
        [row[0], *shares] for row, shares in zip(rows, odds / odds.sum(axis=1)[:, None], strict=True)
    ]
    folder.mkdir()
    for name, table in ("truth.csv", rows), ("predictions.csv", predicted):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *table])


def compare_commands(task: str, folder: Path, title: str) -> None:
    (truth,), (predictions,) = folder.glob("truth*"), folder.glob("predictions*")
    score, call = OFFICIAL[task]
    print(f"{task}, {title}, whole processes")
    theirs = timed("isic-challenge-scoring", "-c", f"{PRELUDE}print({call})", truth, predictions)
    keys = f"task={task}", f"predictions={predictions}", f"data.root={truth}", f"output_dir={folder / 'out'}"
    for report in ("true",) if task == "attributes" else ("true", "false"):
        ours = timed_command(
            f"evaluate, with intervals, report={report}", "evaluate", *keys, f"report={report}"
        )
        error = abs(json.loads((folder / "out" / "summary.json").read_text())[score] - float(theirs.output))
        ratios = f"{theirs.wall / ours.wall:.1f}x ({theirs.cpu / ours.cpu:.1f}x by CPU)"
        print(f"    {ratios}; {score} differs by {error:.1g}")


def compare_distances(folder: Path, count: int) -> None:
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
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="holds isic_fullsize, tables"
    )
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 16], help="of each lesion mask")
    parser.add_argument("--rows", type=int, nargs="*", default=[1512, 10015], help="of the diagnosis tables")
    parser.add_argument("--distances", type=int, default=16, help="how many masks MedPy gets")
    options = parser.parse_args()
    if not (masks := sorted((options.data / "isic_fullsize" / "masks").glob("*.png"))):
        sys.exit(f"No masks in {options.data / 'isic_fullsize' / 'masks'}")
    # pip has compiled the peers, but not an editable install.
    compileall.compile_dir(Path(find_spec("lesion_agreement").origin).parent, quiet=1)
    with TemporaryDirectory() as scratch:
        for task, copies in [*(("segmentation", each) for each in options.copies), ("attributes", 1)]:
            write_masks(task, masks, copies, folder := Path(scratch, f"{task}{copies}"))
            compare_commands(task, folder, f"{len(list((folder / 'truth').iterdir()))} full-size masks")
        for count in options.rows:
            folder = Path(scratch, f"diagnosis{count}")
            write_tables(options.data / "tables" / "ISIC2018_Task3_Training_GroundTruth.csv", count, folder)
            compare_commands("diagnosis", folder, f"{count} images")
        if options.distances:
            compare_distances(Path(scratch, f"segmentation{options.copies[0]}"), options.distances)
