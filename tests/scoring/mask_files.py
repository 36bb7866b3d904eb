"""Boxes as masks, and the files that hold them."""

import numpy as np
from PIL import ExifTags, Image

IDS = ["img1", "img10", "a.b_2"]


def box(left=16, top=8, width=24, height=20):
    mask = np.zeros((48, 64), bool)
    mask[top : top + height, left : left + width] = True
    return mask


def grey(mask):
    return mask * np.uint8(255)


def save(path, content, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        return np.save(path, content)
    image = content if isinstance(content, Image.Image) else Image.fromarray(content)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return image.save(path, **({"exif": tags} if orientation != 1 else {}))


def save_all(folder, content, name="{}.png", ids=IDS, **options):
    for image_id in ids:
        save(folder / name.format(image_id), content, **options)


def photo():
    return Image.new("RGB", (64, 48), "tan")
