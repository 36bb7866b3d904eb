"""A recipe on real labels: `python -m benchmarks.diagnosis --root HAM10000 --output DIR [KEY=VALUE ...]`.

For each split seed it trains `recipe=quick`, then predicts the holdout again from centred square crops.
Without `--root` it times the augmentations against torchvision's scenario J.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from torchvision import transforms

from benchmarks.processes import timed_command
from lesion_agreement.data.image_list import list_images
from lesion_agreement.diagnosis.settings import source_size
from lesion_agreement.diagnosis.views import Photograph, Views
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.scoring.diagnosis import balanced_accuracy, from_table

TARGET = 0.75


def measure(root: Path, study: Path, split_seed: int, keys: list[str]) -> dict[str, float]:
    data = f"data.root={root}", f"data.split_seed={split_seed}"
    keys = ["task=diagnosis", "recipe=quick", *data, f"output_dir={study}", *keys]
    minutes = timed_command(f"train, split seed {split_seed}", "train", *keys).wall / 60

    [run] = run_folders(study)
    holdout, paths = run.read_table("predictions"), list_images((root,))
    (study / "squares").mkdir(exist_ok=True)
    for image_id in holdout["image_id"]:
        with Image.open(paths[image_id]) as image:
            ImageOps.fit(image, (min(image.size),) * 2).save(study / "squares" / f"{image_id}.png")
    timed_command(
        "predict",
        "predict",
        f"checkpoint={run.path}",
        f"images={study}/squares",
        f"output_dir={study}/predicted",
    )
    squares = pd.read_csv(study / "predicted" / "predictions.csv", index_col="image").loc[holdout["image_id"]]
    labels, probabilities, _ = from_table(holdout)
    return {
        "minutes": minutes,
        "holdout": float(balanced_accuracy(labels, probabilities)),
        "cropped square": float(balanced_accuracy(labels, squares.to_numpy())),
    }


def time_views(size: int = 224, repeats: int = 300) -> None:
    cv2.setNumThreads(0)
    generator = np.random.default_rng(0)
    pixels = generator.integers(256, size=(source_size(size), source_size(size), 3), dtype=np.uint8)
    theirs = transforms.Compose(
        [
            transforms.RandomResizedCrop(size, (0.4, 1)),
            transforms.RandomAffine(90, None, (0.8, 1.2), 20, transforms.InterpolationMode.BILINEAR),
            transforms.RandomHorizontalFlip(),
            transforms.RandomVerticalFlip(),
            transforms.ColorJitter(0.3, 0.3, 0.3, 0.1),
        ]
    )
    ways = {"torchvision": partial(theirs, Image.fromarray(pixels))}
    for name in ("scenario_j", "standard"):
        ways[name] = partial(Views(name, size).random, Photograph(pixels, 4 / 3), generator)
    for name, way in ways.items():
        seconds = timeit(way, timer=time.process_time, number=repeats)
        print(f"{name}: {1000 * seconds / repeats:.2f} ms of CPU time a view of {size} pixels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path)
    parser.add_argument("--output", type=Path, default=Path("outputs", "benchmark-diagnosis"))
    parser.add_argument("--split-seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("keys", nargs="*", help="further keys of train, such as recipe=default")
    given = parser.parse_args()
    if not given.root:
        time_views()
        return
    rows = {
        seed: measure(given.root, given.output / f"split{seed}", seed, given.keys)
        for seed in given.split_seeds
    }
    table = pd.DataFrame(rows).T.rename_axis("split seed")
    table.loc["mean"] = table.mean()
    print(table.round(3), f"Target for the mean on the holdout: {TARGET}", sep="\n")


if __name__ == "__main__":
    main()
