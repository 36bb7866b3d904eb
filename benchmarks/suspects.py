"""How well `suspects` ranks masks: `python -m benchmarks.suspects --multi DIR --single DIR --work DIR KEYS`.

KEYS go to the command, as in `recipe=quick`. It reports the rank correlation of estimate and kappa on the
images with several masks, of which the estimate sees one. With `--planted`, that share of the single
masks is spoilt before any training, and it reports how well the ranking finds them.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import spearmanr

from benchmarks.doubt import auc_with_interval
from benchmarks.planted import flooded, shifted
from lesion_agreement.data.manifest import load_manifest
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.overlap import confusion_counts, jaccard
from lesion_agreement.scoring.intervals import RESAMPLES, interval
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.segmentation.out_of_fold import out_of_fold, rank_masks
from lesion_agreement.suspects import train_folds

FAULTS = ("swapped", "shifted", "flooded")


def plant(single: Path, share: float, folder: Path) -> pd.DataFrame:
    """Write a copy of the data with faults. Returns each image's fault, and Jaccard with its true mask."""
    generator, files = np.random.default_rng(0), load_manifest(DataSettings(root=single))
    faults = np.full(len(files), "none", object)
    chosen = generator.permutation(len(files))[: round(share * len(files))]
    faults[chosen] = np.resize(FAULTS, len(chosen))
    folder.mkdir(parents=True, exist_ok=True)
    overlaps = []
    for row, fault in zip(files.itertuples(), faults, strict=True):
        true = Image.open(row.mask).convert("L")
        mask = truth = np.asarray(true) > 127
        if fault == "swapped":
            other = generator.choice(files["mask"].drop(row.Index))
            mask = np.asarray(Image.open(other).convert("L").resize(true.size)) > 127
        elif fault == "shifted":
            mask = shifted(truth, generator)
        elif fault == "flooded":
            mask = flooded(truth, np.asarray(Image.open(row.image).convert("RGB")), generator)
        shutil.copyfile(row.image, folder / f"{row.image_id}{Path(row.image).suffix}")
        Image.fromarray(mask).save(folder / f"{row.image_id}_segmentation.png")
        overlaps.append(float(jaccard(*confusion_counts(mask, truth)[:3])))
    return files[["image_id"]].assign(fault=faults, jaccard=overlaps)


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
    masks = table.merge(faults, on="image_id")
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
    faults = plant(options.single, options.planted, options.work / "single")
    roots = f"data.root=[{options.multi},{options.work / 'single'}]"
    _, plans = train_folds([roots, f"output_dir={options.work}", *keys])
    table = rank_masks(out_of_fold(plans))
    write_csv(table, options.work / "suspects.csv")
    write_csv(faults, options.work / "faults.csv")
    report(table, faults)


if __name__ == "__main__":
    main()
