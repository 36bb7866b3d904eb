"""The demo for diagnosis, attributes and synthesis. The three share its images, and so their split."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from lesion_agreement.data.demo.lesions import grow_lesion
from lesion_agreement.data.demo.looks import DERMOSCOPE
from lesion_agreement.data.demo.photographs import photograph
from lesion_agreement.data.demo.sets import jpeg, png
from lesion_agreement.data.demo.structures import paint, place_attributes, superpixels
from lesion_agreement.ingest.names import ATTRIBUTES, SUPERPIXELS
from lesion_agreement.progress import Progress

_LOOK = replace(DERMOSCOPE, radius=(58, 92), halo_share=0, hair_share=0.25, rim_share=0.15)
_SECOND_IMAGE_EVERY = 5
_COLUMNS = ("image", "mask", "label", "lesion_id", "synthetic", *ATTRIBUTES, SUPERPIXELS)


@dataclass(frozen=True)
class AnnotatedSet:
    name: str
    lesions: dict[str, int]  # by class
    unknown_share: float  # of the attribute masks, which have no file

    @property
    def n_images(self) -> int:
        lesions = sum(self.lesions.values())
        return lesions + len(range(0, lesions, _SECOND_IMAGE_EVERY))

    def files(self) -> Iterator[tuple[str, bytes]]:
        """The relative path and the content of each file, and at last of the manifest."""
        seed = zlib.crc32(self.name.encode())
        labels = np.random.default_rng(seed).permutation(
            np.repeat(list(self.lesions), list(self.lesions.values()))
        )
        manifest = [",".join(_COLUMNS)]
        for index, label in enumerate(Progress(labels.tolist(), f"Generating {self.name}")):
            views = 1 if index % _SECOND_IMAGE_EVERY else 2
            for files in self._views(np.random.default_rng([seed, index + 1]), label, views):
                image_id = f"synthetic_{self.name}_{len(manifest) - 1:03d}"
                cells = {"label": label, "lesion_id": f"{self.name}_lesion_{index:03d}", "synthetic": "true"}
                for column, content in files.items():
                    cells[column] = _path(column, image_id)
                    yield cells[column], content
                manifest.append(",".join(cells.get(column, "") for column in _COLUMNS))
        yield "manifest.csv", "".join(f"{row}\n" for row in manifest).encode()

    def _views(self, rng: Generator, label: str, count: int) -> Iterator[dict[str, bytes]]:
        """Each image of one lesion, as files by column. A second image is turned, on other skin."""
        lesion = grow_lesion(rng, replace(_LOOK, contact=False))  # no network or globules of its own
        cells = superpixels(rng)
        attributes = place_attributes(rng, lesion, cells)
        for turns in range(count):
            pixels = paint(rng, photograph(rng, lesion, _LOOK).pixels, lesion, label, attributes)
            known = rng.random(len(ATTRIBUTES)) >= self.unknown_share
            maps = {
                "mask": lesion.depth > 0,
                SUPERPIXELS: np.dstack([cells % 256, cells // 256, 0 * cells]).astype(np.uint8),
                **{
                    name: attributes[name]
                    for name, is_known in zip(ATTRIBUTES, known, strict=True)
                    if is_known
                },
            }
            files = {column: png(np.rot90(values, turns)) for column, values in maps.items()}
            yield {"image": jpeg(np.rot90(pixels, turns)), **files}


def _path(column: str, image_id: str) -> str:
    return {
        "image": f"images/{image_id}.jpg",
        "mask": f"masks/{image_id}_segmentation.png",
        SUPERPIXELS: f"images/{image_id}_superpixels.png",
    }.get(column, f"attributes/{image_id}_attribute_{column}.png")


ANNOTATED_SETS = (  # the training set, and its test set
    AnnotatedSet(
        "demo", {"MEL": 32, "NV": 64, "BCC": 24, "AKIEC": 20, "BKL": 28, "DF": 16, "VASC": 16}, 0.08
    ),
    AnnotatedSet("demo_test", {"MEL": 8, "NV": 14, "BCC": 6, "AKIEC": 5, "BKL": 7, "DF": 5, "VASC": 5}, 0),
)
