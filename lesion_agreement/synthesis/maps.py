"""Images fitted into the generator's canvas, with their semantic maps and superpixel edges."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.masks import attribute_masks, superpixel_maps
from lesion_agreement.data.attributes.superpixels import squash
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.consensus import majority
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.settings import Settings
from lesion_agreement.training.batches import Batch, stacked

# Where labels overlap, the later one wins: small structures stay visible on large ones.
LABELS = (
    *("padding", "skin", "lesion"),
    *("pigment_network", "negative_network", "globules", "streaks", "milia_like_cyst"),
)
PADDING, SKIN, LESION = range(3)
N_LABELS = len(LABELS)

Box = tuple[slice, slice]


class MapFormat(Settings):
    """What a generator's input looks like. It is stored with the weights."""

    width: int
    height: int
    superpixels: int
    attributes: tuple[str, ...]  # those that it learnt to draw
    classes: tuple[str, ...]  # empty if it does not see the class; "" stands for no diagnosis

    def box(self, width: int, height: int) -> Box:
        """The rows and columns that an image of this shape fills, in the middle of the canvas."""
        scale = min(self.width / width, self.height / height)
        rows, columns = (max(1, round(side * scale)) for side in (height, width))
        top, left = (self.height - rows) // 2, (self.width - columns) // 2
        return slice(top, top + rows), slice(left, left + columns)


def semantic_map(lesion: Mask, bits: NDArray[np.uint8], attributes: Sequence[str]) -> NDArray[np.uint8]:
    """Each pixel's number in LABELS, from the lesion's mask and the bit field of attribute masks."""
    labels = lesion.astype(np.uint8) + SKIN
    for name in sorted(attributes, key=LABELS.index):
        labels[bits & (1 << ATTRIBUTES.index(name)) > 0] = LABELS.index(name)
    return labels


def edges_of(superpixels: NDArray[np.uint16]) -> Mask:
    """The pixels whose neighbour to the right or below lies in another superpixel."""
    edges = np.zeros(superpixels.shape, bool)
    edges[:, :-1] = superpixels[:, :-1] != superpixels[:, 1:]
    edges[:-1] |= superpixels[:-1] != superpixels[1:]
    return edges


class Canvases:
    """A data set as a generator sees it. The cache's squashed squares get their shape back here."""

    def __init__(self, dataset: Dataset, form: MapFormat) -> None:
        self.dataset, self.form = dataset, form
        self.pixels, self.masks = dataset.pixels(), dataset.conditioned("none")
        self.superpixels = superpixel_maps(dataset, form.height, form.width, form.superpixels)
        self.bits = attribute_masks(dataset, form.height, form.width) if form.attributes else None
        images = dataset.images
        self.spans = dataset.mask_spans()
        self.boxes = [form.box(*shape) for shape in images[["width", "height"]].to_numpy().tolist()]
        self.shapes = [(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in self.boxes]
        self.diagnoses: list[str] = images["label"].tolist()
        numbers = {name: number for number, name in enumerate(form.classes)}
        self.classes = np.array([numbers.get(name, -1) for name in self.diagnoses], np.int64)

    def __len__(self) -> int:
        return len(self.boxes)

    def picture(self, row: int) -> NDArray[np.uint8]:
        """At the size of the image's box."""
        resized = cv2.resize(self.pixels[row], self.shapes[row][::-1], interpolation=cv2.INTER_AREA)
        return np.asarray(resized, np.uint8)

    def lesion(self, row: int) -> Mask:
        """At the size of the image's box. Several annotators vote."""
        return resize_mask(majority([self.masks[at] for at in self.spans[row]]), *self.shapes[row])

    def batch(self, rows: Iterable[int], rng: np.random.Generator | None = None) -> Batch:
        """uint8 `image` [B, H, W, 3] and `labels` [B, H, W], bool `edges`, and `class` [B].

        With `rng`, each image is mirrored at random.
        """
        rows = list(rows)
        shape = len(rows), self.form.height, self.form.width
        images = np.zeros((*shape, 3), np.uint8)
        labels, edges = np.zeros(shape, np.uint8), np.zeros(shape, bool)
        for at, row in enumerate(rows):
            box, lesion = self.boxes[row], self.lesion(row)
            axes = tuple(np.flatnonzero(rng.random(2) < 0.5).tolist()) if rng else ()
            bits = np.zeros_like(lesion, np.uint8)
            if self.bits is not None:
                bits = squash(self.bits[row], *lesion.shape)
            images[at][box] = np.flip(self.picture(row), axes)
            labels[at][box] = np.flip(semantic_map(lesion, bits, self.form.attributes), axes)
            edges[at][box] = edges_of(np.flip(squash(self.superpixels[row], *lesion.shape), axes))
        return stacked(image=images, labels=labels, edges=edges, **{"class": self.classes[rows]})
