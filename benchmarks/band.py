"""Does the band keep its promise? `python -m benchmarks.band --checkpoint RUN --test DIR [DIR ...]`.

For each test set: the coverage and width of the masks that `predict` draws, and then the coverage over
repeated splits of that set into calibration and test cases.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement import api
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.band import TOLERANCE, conformal_margin
from lesion_agreement.segmentation.inference import LesionPredictor
from lesion_agreement.segmentation.testing import calibration_table


def as_predicted(predictor: LesionPredictor, data: Dataset) -> pd.Series:
    masks, rows = data.conditioned("none"), []
    for image, own in zip(data.images.itertuples(), data.mask_spans(), strict=True):
        inner, outer = (
            resize_mask(each, data.mask_size, data.mask_size) for each in predictor.band(image.path)
        )
        for truth in (masks[row] for row in own):
            held = (inner & ~truth).sum() + (truth & ~outer).sum() <= TOLERANCE * truth.sum()
            diameters = [api.longest_diameter(each) for each in (inner, truth, outer)]
            ranges = inner.sum() <= truth.sum() <= outer.sum(), diameters == sorted(diameters)
            rows.append((image.image_id, held, *ranges, (outer & ~inner).sum() / max(truth.sum(), 1)))
    images = pd.DataFrame(rows, columns=["id", "covered", "area", "diameter", "width"]).groupby("id").mean()
    return images.agg({"covered": "mean", "area": "mean", "diameter": "mean", "width": "median"})


def over_splits(table: pd.DataFrame, coverage: float, n_splits: int = 500) -> np.ndarray:
    generator, cases, found = np.random.default_rng(0), table["case"].unique(), []
    for _ in range(n_splits):
        calibrates = table["case"].isin(generator.permutation(cases)[: len(cases) // 2])
        held = table["margin"] <= conformal_margin(table[calibrates], coverage)
        found.append(held[~calibrates].groupby(table["image_id"]).mean().mean())
    return np.array(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="a run's folder")
    parser.add_argument("--test", type=Path, nargs="+", required=True)
    parser.add_argument("--count", type=int, default=400, help="images of each test set, at most")
    parser.add_argument("--coverage", type=float, default=0.9)
    options = parser.parse_args()
    predictor, run = (
        api.load_predictor(options.checkpoint, coverage=options.coverage),
        RunFolder(options.checkpoint),
    )
    sizes = [f"{key}={run.read_record().settings[key]}" for key in ("data.size", "data.mask_size")]
    used = run.read_table("split").query("selected")["image_id"]
    for root in options.test:
        data = api.load_dataset(f"data.root={root}", *sizes)
        data = data.subset(~data.images["image_id"].isin(used).to_numpy())
        data = data.subset(np.random.default_rng(0).permutation(len(data.images)) < options.count)
        print(f"{data.name}, {len(data.images)} images:", as_predicted(predictor, data).round(3).to_dict())
        table = calibration_table(predictor.ensemble.members[0], data, find_cases([data]))
        for coverage in 0.8, 0.9, 0.95:
            found = over_splits(table, coverage)
            ends = np.quantile(found, [0.05, 0.95]).round(3)
            print(f"  over splits at {coverage}: {found.mean():.3f}; 5% to 95%: {ends}")
