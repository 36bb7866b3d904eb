"""The plain baseline: every sample is opened, resized and conditioned anew, as in the paper's code."""

import numpy as np
import torch
from PIL import Image, ImageEnhance
from skimage import morphology
from torch.utils.data import Dataset

SIZE = (256, 256)


class PlainSamples(Dataset):
    """Each image plain, with noise, with contrast and with colour, and the convex hull of its opened mask."""

    def __init__(self, images: list[str], masks: list[str]) -> None:
        self.images, self.masks = images, masks
        self.random = np.random.default_rng(0)

    def __len__(self) -> int:
        return 4 * len(self.images)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        row, view = divmod(index, 4)
        image = Image.open(self.images[row]).convert("RGB").resize(SIZE)
        if view > 1:
            enhancer = ImageEnhance.Contrast if view == 2 else ImageEnhance.Color
            image = enhancer(image).enhance(self.random.normal(0.5, 0.1))
        pixels = np.array(image)
        if view == 1:
            pixels = np.clip(pixels + self.random.normal(0, 2, pixels.shape), 0, 255).astype(np.uint8)
        mask = np.asarray(Image.open(self.masks[row]).convert("L").resize(SIZE)) > 127
        mask = morphology.convex_hull_image(morphology.opening(mask, morphology.footprint_rectangle((5, 5))))
        return {"image": torch.from_numpy(pixels), "mask": torch.from_numpy(mask)}
