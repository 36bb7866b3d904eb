"""`second_opinion` against IMA++'s mean Dice: `python -m benchmarks.second_opinion --data DIR KEYS`."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.doubt import auc_with_interval
from benchmarks.processes import timed_command
from lesion_agreement.scoring.intervals import RESAMPLES, interval

DISPUTED = 0.5


def report(title: str, table: pd.DataFrame) -> None:
    errors = (table["expected_dice"] - table["dice"]).abs().to_numpy()
    low, high = interval(np.random.default_rng(0).choice(errors, (RESAMPLES, len(errors))).mean(1))
    auc = auc_with_interval(table["dice"] < DISPUTED, -table["expected_dice"], np.arange(len(table)))
    plain = (table["dice"] - table["dice"].median()).abs().mean()
    error = f"{errors.mean():.3f} ({low:.3f} to {high:.3f})"
    print(f"{title}, {len(table)} images: AUC {auc}; error {error}, the median's {plain:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds isic2018/ and reference/")
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_second_opinion"))
    options, keys = parser.parse_known_args()
    known, isic = options.data / "reference/isic2018_agreement.csv", options.data.resolve() / "isic2018"
    ids = pd.read_csv(known).dropna(subset="mean_dice")["image_id"]
    images, masks = (
        {path.name[:12]: path for path in isic.glob(each)} for each in ("*Input/*", "*1_*Truth/*")
    )
    files = pd.DataFrame({"image": ids.map(images), "mask": ids.map(masks)})
    for name, manifest in {"with_masks": files, "without_masks": files.assign(mask="")}.items():
        (folder := options.work / name).mkdir(parents=True, exist_ok=True)
        manifest.to_csv(folder / "manifest.csv", index=False)
        given = f"data.root={folder / 'manifest.csv'}", f"agreement={known}", f"output_dir={folder}"
        timed_command(name, "second_opinion", *given, *keys)
        report("All", table := pd.read_csv(folder / "second_opinion.csv"))
        for n_masks, rows in table.groupby("n_masks"):
            report(f"With {n_masks} masks", rows)
