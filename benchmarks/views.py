"""The views of diagnosis against torchvision's scenario J: `python -m benchmarks.views`."""

import time
from functools import partial
from timeit import timeit

import cv2
import numpy as np
from PIL import Image
from torchvision import transforms

from lesion_agreement.diagnosis.settings import source_size
from lesion_agreement.diagnosis.views import Photograph, Views


def time_views(size: int = 224, repeats: int = 300) -> None:
    cv2.setNumThreads(0)
    generator = np.random.default_rng(0)
    pixels = generator.integers(256, size=(source_size(size), source_size(size), 3), dtype=np.uint8)
    theirs = transforms.Compose(
        [
            transforms.RandomResizedCrop(size, (0.4, 1)),
            transforms.RandomAffine(90, None, (0.8, 1.2), 20, transforms.InterpolationMode.BILINEAR),
            transforms.RandomHorizontalFlip(),
            transforms.RandomVerticalFlip(),
            transforms.ColorJitter(0.3, 0.3, 0.3, 0.1),
        ]
    )
    ways = {"torchvision": partial(theirs, Image.fromarray(pixels))}
    for name in ("scenario_j", "standard"):
        ways[name] = partial(Views(name, size).random, Photograph(pixels, 4 / 3), generator)
    for name, way in ways.items():
        seconds = timeit(way, timer=time.process_time, number=repeats)
        print(f"{name}: {1000 * seconds / repeats:.2f} ms of CPU time a view of {size} pixels")


if __name__ == "__main__":
    time_views()
