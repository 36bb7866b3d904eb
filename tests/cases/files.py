"""Generated photographs, masks and tables, for inputs as users keep them."""

from pathlib import Path

import numpy as np
from PIL import Image

SIZE = (80, 64)  # width and height


def outline(number, moved=0):
    """The lesion of photograph `number`, `moved` pixels to the right."""
    x, y, across, down = np.random.default_rng([1, number]).uniform((32, 26, 11, 9), (48, 38, 22, 18))
    rows, columns = np.ogrid[: SIZE[1], : SIZE[0]]
    return np.hypot((columns - x - moved) / across, (rows - y) / down) < 1


def photograph(number):
    patches = np.random.default_rng([2, number]).integers(125, 245, (7, 9, 3), np.uint8)
    pixels = np.array(Image.fromarray(patches).resize(SIZE, Image.Resampling.BICUBIC))
    pixels[outline(number)] //= 3
    return pixels


def write(path, contents, **options):
    """An array as a picture, a list as lines, or text."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, np.ndarray):
        Image.fromarray(contents * np.uint8(255) if contents.dtype == bool else contents).save(
            path, **options
        )
    else:
        path.write_text(contents if isinstance(contents, str) else "\n".join(contents), encoding="utf-8")
    return path


def write_pairs(root, numbers, image="images/x{}.jpg", mask="masks/x{}.png"):
    for number in numbers:
        write(Path(root, image.format(number)), photograph(number))
        write(Path(root, mask.format(number)), outline(number))
