"""LIDC's nodules at a size for which a small network trains fully in under a minute."""

from pathlib import Path

import pandas as pd
from PIL import Image

# A nodule's size and density decide whether it is one, so the skin's augmentation would mislead.
SMALL_NETWORK = (
    *("recipe=demo", "model=fusionnet", "model.width=4", "data.size=64", "data.mask_size=64"),
    *("data.lesion_color=white", "test_conditionings=[none]"),
)


def central_crops(lidc: Path, folder: Path) -> Path:
    """The central 64x64 pixels of every image and mask."""
    manifest = pd.read_csv(lidc / "manifest.csv")
    for name in {*manifest["image"], *manifest["mask"]}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(lidc / name).crop((32, 32, 96, 96)).save(folder / name)
    manifest.to_csv(folder / "manifest.csv", index=False)
    return folder
