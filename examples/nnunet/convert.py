"""Write a run's images and split as nnU-Net's data set 1. It runs in lesion_agreement's environment."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from lesion_agreement import api

NAME = "Dataset001_Lesions"


def save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def convert(run: Path, output: Path, keys: list[str], test_root: str | None) -> None:
    split = pd.read_csv(run / "split.csv", dtype={"image_id": str}, keep_default_na=False)
    part_of = split.query("selected or split == 'holdout'").set_index("image_id")["split"]
    raw, cases = output / "raw" / NAME, {"train": [], "validation": []}
    raw.mkdir(parents=True)  # an earlier conversion's files would mix with these

    data = api.load_dataset(*keys)
    pixels, masks, spans = data.pixels(), data.conditioned("none", data.size), data.mask_spans()
    for row, image_id in enumerate(data.images["image_id"]):
        part = part_of.get(image_id)
        if part == "holdout" and not test_root:
            save(pixels[row], output / "test" / f"{image_id}_0000.png")
        for mask in spans[row] if part in cases else ():  # nnU-Net takes one mask for each case
            cases[part].append(case := f"case{mask}")
            save(pixels[row], raw / "imagesTr" / f"{case}_0000.png")
            save(masks[mask].astype(np.uint8), raw / "labelsTr" / f"{case}.png")
    if test_root:
        test = api.load_dataset(f"data.root={test_root}", f"data.size={data.size}")
        pixels = test.pixels()
        for row, image_id in enumerate(test.images["image_id"]):
            save(pixels[row], output / "test" / f"{image_id}_0000.png")

    description = {
        "channel_names": {"0": "R", "1": "G", "2": "B"},
        "labels": {"background": 0, "lesion": 1},
        "numTraining": sum(map(len, cases.values())),
        "file_ending": ".png",
    }
    (raw / "dataset.json").write_text(json.dumps(description))
    (prepared := output / "preprocessed" / NAME).mkdir(parents=True)
    fold = {"train": cases["train"], "val": cases["validation"]}
    (prepared / "splits_final.json").write_text(json.dumps([fold]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of a run, whose split nnU-Net gets")
    parser.add_argument("output", type=Path, help="a new folder")
    parser.add_argument("keys", nargs="+", help="data.root=DIR, and any other data.* keys that read it")
    parser.add_argument("--test", help="the root of a test set; without it, the run's holdout")
    options = parser.parse_args()
    convert(options.run, options.output, options.keys, options.test)
