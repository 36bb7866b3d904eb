"""LIDC's nodules at a size for which a small network trains fully in under a minute."""

from pathlib import Path

import pandas as pd
from PIL import Image

# A nodule's size and density decide whether it is one, so the images are only turned and mirrored.
SMALL_NETWORK = (
    *(
        "recipe=demo",
        "+model._target_=benchmarks.small_unet.SmallUNet",
        "+augmentation._target_=albumentations.D4",
    ),
    *(
        "data.size=32",
        "data.mask_size=32",
        "data.batch_size=16",
        "data.lesion_color=white",
        "optimizer.lr=8e-3",
    ),
    *("trainer.steps_per_epoch=300", "trainer.max_epochs=3", "test_conditionings=[none]", "calibrate=false"),
)


def central_crops(lidc: Path, folder: Path) -> Path:
    """The central 32x32 pixels of every image and mask."""
    manifest = pd.read_csv(lidc / "manifest.csv")
    for name in {*manifest["image"], *manifest["mask"]}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(lidc / name).crop((48, 48, 80, 80)).save(folder / name)
    manifest.to_csv(folder / "manifest.csv", index=False)
    return folder
