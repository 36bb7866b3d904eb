"""Simulated faults of a mask, and copies of a data set that have them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_fill_holes, shift

from lesion_agreement.data.manifest import load_manifest
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.masks.conditioning import Mask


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
