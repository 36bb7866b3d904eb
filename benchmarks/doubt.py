"""How well `doubt.csv` finds failures: `python -m benchmarks.doubt --checkpoint STUDY --test DIR ...`.

It runs `predict` with the flips of the first network, and with all networks and no flips. A failure is a
written mask whose Jaccard, at the image's size and averaged over the annotators, is below 0.65.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.ingest.manifest import load_manifest
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.overlap import confusion_counts, jaccard
from lesion_agreement.predict import predict
from lesion_agreement.runs.checkpoints import find_checkpoints
from lesion_agreement.scoring.diagnosis import aucs
from lesion_agreement.scoring.intervals import bootstrap, cases_of, interval
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD


def auc_with_interval(positive: ArrayLike, scores: ArrayLike, cases: np.ndarray) -> str:
    labels, columns = np.asarray(positive, int), np.column_stack([scores, scores])
    drawn = bootstrap(lambda weights: aucs(labels, columns, weights)[:, 1], np.random.default_rng(0), cases)
    low, high = interval(drawn) or (np.nan, np.nan)
    return f"{aucs(labels, columns)[1]:.3f} ({low:.3f} to {high:.3f})"


def scored_doubts(checkpoints: list[Path], flips: bool, test: Path) -> pd.DataFrame:
    truth = load_manifest(DataSettings(root=test))
    with TemporaryDirectory() as scratch:
        predict(
            PredictSettings(checkpoint=checkpoints, images=(test,), output_dir=Path(scratch), flips=flips)
        )
        pairs = zip(
            (f"{scratch}/{name}_segmentation.png" for name in truth["image_id"]), truth["mask"], strict=True
        )
        counts = [
            confusion_counts(*(np.asarray(Image.open(f).convert("L")) > 127 for f in pair)) for pair in pairs
        ]
        doubts = read_csv(Path(scratch, "doubt.csv"), ["image_id"])
    truth["jaccard"] = jaccard(*np.transpose(counts)[:3])
    return doubts.join(truth.groupby("image_id").agg({"jaccard": "mean", "group": "first"}), on="image_id")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="a study of several seeds")
    parser.add_argument("--test", type=Path, nargs="+", required=True, help="folders or manifests")
    options = parser.parse_args()
    checkpoints = find_checkpoints([options.checkpoint])
    for test in options.test:
        for name, members, flips in (("flips", checkpoints[:1], True), ("ensemble", checkpoints, False)):
            table = scored_doubts(members, flips, test)
            failed = table["jaccard"] < CHALLENGE_THRESHOLD
            print(
                f"{test.stem}, {name}: {failed.sum()} failures in {len(table)} images, "
                f"AUC {auc_with_interval(failed, table['doubt'], cases_of(table))}, "
                f"{failed[: len(table) // 10].sum()} of them in the first tenth",
                flush=True,
            )


if __name__ == "__main__":
    main()
