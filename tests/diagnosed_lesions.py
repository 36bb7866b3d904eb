"""A tiny data set with masks, diagnoses and lesions, in 4:3."""

import pandas as pd
from PIL import Image

from tests.lesions import write_lesions


def write_diagnosed(root, count=30, seed=0, prefix="img"):
    """Two images a lesion; every third lesion is a melanoma. Returns the manifest's path."""
    write_lesions(root, count, n_masks=1, seed=seed, prefix=prefix)
    for path in root.glob("*/*.*"):
        Image.open(path).crop((0, 8, 64, 56)).save(path, quality=95)
    ids = [f"{prefix}{index:03}" for index in range(count)]
    table = {
        "image": [f"inputs/{name}.jpg" for name in ids],
        "mask": [f"targets/{name}_segmentation_0.png" for name in ids],
        "label": ["NV" if index // 2 % 3 else "MEL" for index in range(count)],
        "group": [f"{prefix}-lesion{index // 2}" for index in range(count)],
    }
    pd.DataFrame(table).to_csv(root / "manifest.csv", index=False)
    return root / "manifest.csv"
