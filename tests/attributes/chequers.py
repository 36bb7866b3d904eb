"""Small images of square superpixels, whose colour channels show their first three attributes."""

import numpy as np
from PIL import Image

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.settings import DataSettings

CELL = 12


def grid(rows, columns):
    return np.arange(rows * columns).reshape(rows, columns).repeat(CELL, 0).repeat(CELL, 1)


def save_map(numbers, path):
    Image.fromarray(np.dstack([numbers % 256, numbers // 256, 0 * numbers]).astype(np.uint8)).save(path)


def write_chequers(folder, count, seed=0, prefix="lesion"):
    """The first three attributes overlap, the fourth is always empty, and the fifth is unknown."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    for index in range(count):
        name, numbers = folder / f"{prefix}{index}", grid(4 + index % 2, 6)
        marked = (rng.random((numbers.max() + 1, 4)) < [0.25, 0.2, 0.15, 0])[numbers]
        image = 40 + 160 * marked[..., :3] + rng.integers(30, size=(*numbers.shape, 3))
        Image.fromarray(image.astype(np.uint8)).save(f"{name}.jpg", quality=95, subsampling=0)
        save_map(numbers, f"{name}_superpixels.png")
        for attribute, mask in zip(ATTRIBUTES, marked.transpose(2, 0, 1), strict=False):
            mask[-1, : CELL + 3] = False  # a truth need not follow the superpixels
            Image.fromarray(mask * np.uint8(255)).save(f"{name}_attribute_{attribute}.png")
    return folder


def load(root, cache_dir):
    return load_dataset(DataSettings(root=root, size=32), cache_dir, "attributes")


def read(path):
    return np.asarray(Image.open(path)) > 128
