"""A tiny data set that every task can read."""

import numpy as np
import pandas as pd
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES
from tests.attributes.chequers import save_map
from tests.lesions import SIDE, write_lesions

_SUPERPIXELS = np.arange(16).reshape(4, 4).repeat(SIDE // 4, 0).repeat(SIDE // 4, 1)


def write_annotated(root, count, n_masks=2, seed=0, prefix="img"):
    """`write_lesions`, with superpixels, attribute masks and labels.csv. Those three are arbitrary."""
    write_lesions(root, count, n_masks, seed, prefix)
    (root / "attributes").mkdir()
    generator = np.random.default_rng(seed)
    ids = [f"{prefix}{index:03}" for index in range(count)]
    for name in ids:
        save_map(_SUPERPIXELS, root / "inputs" / f"{name}_superpixels.png")
        for attribute in ATTRIBUTES:
            mask = (generator.random(16) < 0.15)[_SUPERPIXELS]
            Image.fromarray(mask).save(root / "attributes" / f"{name}_attribute_{attribute}.png")
    labels = pd.DataFrame({"image": ids, "label": np.resize(["NV", "MEL", "NV", "BCC", "MEL"], count)})
    labels.to_csv(root / "labels.csv", index=False)
    return root
