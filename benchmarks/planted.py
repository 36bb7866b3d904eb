"""Simulated faults of a mask, and copies of a data set that have them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_fill_holes, shift

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.ingest.manifest import load_manifest
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.overlap import confusion_counts, jaccard

FAULTS = ("swapped", "shifted", "flooded")


def shifted(mask: Mask, generator: np.random.Generator) -> Mask:
    """Moved in any direction by a quarter to a half of the diameter of a disk of its area."""
    distance = generator.uniform(0.25, 0.5) * 2 * np.sqrt(mask.sum() / np.pi)
    angle = generator.uniform(0, 2 * np.pi)
    return shift(mask, (distance * np.sin(angle), distance * np.cos(angle)), order=0)


def flooded(mask: Mask, image: NDArray[np.uint8], generator: np.random.Generator) -> Mask:
    """A flood fill from the lesion's darkest spot, at the tolerance that comes nearest to a wrong area.

    That is half of the lesion's or, where the frame has room and a coin says so, twice.
    """
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (5, 5), 0)
    seed = np.unravel_index(np.where(mask, grey, 255).argmin(), mask.shape)
    area = mask.sum() * (2 if mask.mean() < 0.4 and generator.random() < 0.5 else 0.5)

    def fill(level: int) -> Mask:
        regions = cv2.connectedComponents((grey <= level).view(np.uint8))[1]
        return regions == regions[seed]

    fills = map(fill, range(int(grey[seed]), 256))
    return binary_fill_holes(min(fills, key=lambda region: abs(np.log(region.sum() / area))))


def plant(roots: Sequence[Path], share: float, folder: Path) -> pd.DataFrame:
    """Write a copy of the data with faults. Returns each mask's fault, its true file and their Jaccard."""
    generator, files = np.random.default_rng(0), load_manifest(DataSettings(root=tuple(roots)))
    faults = np.full(len(files), "none", object)
    chosen = generator.permutation(len(files))[: round(share * len(files))]
    faults[chosen] = np.resize(FAULTS, len(chosen))
    names = files["image_id"] + "_segmentation_" + files.groupby("image_id").cumcount().astype(str) + ".png"
    folder.mkdir(parents=True, exist_ok=True)
    overlaps = []
    for row, fault, name in zip(files.itertuples(), faults, names, strict=True):
        true = Image.open(row.mask).convert("L")
        mask = truth = np.asarray(true) > 127
        if fault == "swapped":
            other = generator.choice(files["mask"][files["image_id"] != row.image_id])
            mask = np.asarray(Image.open(other).convert("L").resize(true.size)) > 127
        elif fault == "shifted":
            mask = shifted(truth, generator)
        elif fault == "flooded":
            mask = flooded(truth, np.asarray(Image.open(row.image).convert("RGB")), generator)
        shutil.copyfile(row.image, folder / f"{row.image_id}{Path(row.image).suffix}")
        Image.fromarray(mask).save(folder / name)
        overlaps.append(float(jaccard(*confusion_counts(mask, truth)[:3])))
    return files[["image_id"]].assign(mask=names, true_mask=files["mask"], fault=faults, jaccard=overlaps)


def write_changed_copy(roots: Sequence[Path], folder: Path, kept: float = 1, spoilt: float = 0) -> Path:
    """The share `kept` of the images. In the share `spoilt` of them, all masks are shifted alike."""
    files = load_manifest(DataSettings(root=tuple(roots)))
    images = list(files.groupby("image_id"))
    order = np.random.default_rng(0).permutation(len(images))[: round(kept * len(images))]
    for name in ("inputs", "targets"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for place, (image_id, rows) in enumerate(images[at] for at in order):
        shutil.copyfile(image := Path(rows["image"].iloc[0]), folder / "inputs" / image.name)
        for number, path in enumerate(rows["mask"]):
            mask = np.asarray(Image.open(path).convert("L")) > 127
            if place < spoilt * len(order):
                mask = shifted(mask, np.random.default_rng(place))
            Image.fromarray(mask).save(folder / "targets" / f"{image_id}_segmentation_{number}.png")
    return folder
