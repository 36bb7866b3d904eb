"""How well `suspects` ranks masks: `python -m benchmarks.suspects --multi DIR --single DIR --work DIR KEYS`.

KEYS go to the command, as in `recipe=quick`. It reports the rank correlation of estimate and kappa on the
images with several masks, of which the estimate sees one. With `--planted`, that share of the single
masks is spoilt before any training, and it reports how well the ranking finds them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from benchmarks.doubt import auc_with_interval
from benchmarks.planted import FAULTS, plant
from lesion_agreement.agreement.suspect_ranking import rank_masks
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.scoring.intervals import RESAMPLES, interval
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.suspects import out_of_fold, train_folds


def correlation(table: pd.DataFrame, column: str) -> str:
    """Each resample shows one mask of each image. The figure is their mean; the interval redraws images."""
    generator, rated = np.random.default_rng(0), table.dropna(subset="kappa").sort_values("image_id")
    _, first, counts = np.unique(rated["image_id"], return_index=True, return_counts=True)
    pairs = rated[[column, "kappa"]].to_numpy()
    shown = first + generator.integers(counts, size=(RESAMPLES, len(first)))
    mean = np.mean([spearmanr(pairs[rows]).statistic for rows in shown[:200]])
    drawn = [spearmanr(pairs[generator.choice(rows, len(rows))]).statistic for rows in shown]
    low, high = interval(np.array(drawn)) or (np.nan, np.nan)
    return f"{mean:.3f} ({low:.3f} to {high:.3f}) on {len(first)} images"


def report(table: pd.DataFrame, faults: pd.DataFrame) -> None:
    masks = table.merge(faults, on=["image_id", "mask"])
    kinds = {fault: masks["fault"] == fault for fault in FAULTS} | {"all": masks["fault"] != "none"}
    kinds["all below 0.65"] = masks["jaccard"] < CHALLENGE_THRESHOLD  # a swapped mask may happen to fit
    for column in ("predicted_kappa", "model_kappa"):
        print(f"{column}: Spearman {correlation(table, column)}")
        for name, planted in kinds.items():
            if planted.any():
                rows = masks[planted | (masks["fault"] == "none")]
                auc = auc_with_interval(rows["fault"] != "none", -rows[column], np.arange(len(rows)))
                print(f"  {name}: AUC {auc}, {planted.sum()} planted among {len(rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--multi", type=Path, required=True, help="images with several masks")
    parser.add_argument("--single", type=Path, required=True, help="images with one mask")
    parser.add_argument("--work", type=Path, required=True, help="for the runs and suspects.csv")
    parser.add_argument("--planted", type=float, default=0.0)
    options, keys = parser.parse_known_args()
    faults = plant([options.single], options.planted, options.work / "single")
    roots = f"data.root=[{options.multi},{options.work / 'single'}]"
    _, plans = train_folds([roots, f"output_dir={options.work}", *keys])
    table = rank_masks(out_of_fold(plans))
    write_csv(table, options.work / "suspects.csv")
    write_csv(faults, options.work / "faults.csv")
    report(table, faults)


if __name__ == "__main__":
    main()
