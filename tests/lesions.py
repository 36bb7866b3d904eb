"""Tiny data sets in the paper's layout, whose agreement is known by construction."""

import numpy as np
from PIL import Image

SIDE = 64


def disk(x, y, radius):
    rows, columns = np.ogrid[:SIDE, :SIDE]
    return (rows - y) ** 2 + (columns - x) ** 2 <= radius**2


def write_lesions(root, count, n_masks=2, seed=0, prefix="img"):
    """Dark disks on blotchy skin. In every fourth image the second annotator is far off (kappa below 0.5)."""
    generator = np.random.default_rng(seed)
    for folder in ("inputs", "targets"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for index in range(count):
        x, y, radius = *generator.integers(22, 42, 2), generator.integers(11, 18)
        blotches = generator.integers(130, 256, (8, 8, 3), dtype=np.uint8)
        image = np.array(Image.fromarray(blotches).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
        image[disk(x, y, radius)] //= 3
        name = f"{prefix}{index:03}"
        Image.fromarray(image).save(root / "inputs" / f"{name}.jpg", quality=95)
        for number in range(n_masks):
            own_radius = radius // 3 if number == 1 and index % 4 == 0 else radius + number
            mask = disk(x, y, own_radius)
            mask[y, x : x + own_radius + 4] = True  # a spur that opening removes
            Image.fromarray(mask).save(root / "targets" / f"{name}_segmentation_{number}.png")
    return root


def freckled_skin(seed):
    """A photograph with fine detail, by which a crop of it can be recognised."""
    generator = np.random.default_rng(seed)
    grids = (generator.integers(90, 256, (3 * cells, 4 * cells, 3), np.uint8) for cells in (4, 12))
    return Image.blend(*(Image.fromarray(grid).resize((160, 120)) for grid in grids), 0.5)


def crop(image):
    return image.crop((30, 10, 150, 100))


def write_photographs(root, images, prefix="p"):
    """The images in this order, each with a mask."""
    root.mkdir(parents=True)
    for index, image in enumerate(images):
        image.save(root / f"{prefix}{index}.jpg")
        Image.fromarray(disk(32, 32, 9 + index)).resize(image.size).save(root / f"{prefix}{index}_mask.png")
    return root
