"""Finds the image and the masks that a decision or a redrawn file names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import blind_names, mask_digests, mask_names
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import id_of, match_key, path_parts
from lesion_agreement.ingest.rows import Row
from lesion_agreement.io.tables import plain
from lesion_agreement.pixels.reading import MaskSource

MaskKey = tuple[str, str, str, str]


@dataclass(frozen=True, eq=False)
class KnownMask:
    name: str  # as `mask_names` gives it
    digest: str  # as `mask_digests` gives it
    annotator: str
    source: MaskSource
    key: MaskKey
    reading: str  # `digest` and `area` of Dataset.masks
    area: float
    blind_name: str = ""

    @property
    def content(self) -> str:
        return self.key[-1]


@dataclass(eq=False)
class KnownImage:
    image_id: str
    path: str
    rows: list[Row]  # with the masks that a filter or a fault left out
    masks: list[KnownMask] = field(default_factory=list)
    corrections: list[KnownMask] = field(default_factory=list)

    def has_row(self, name: str) -> bool:
        return any(is_name_of(name, row.mask, row.annotator) for row in self.rows)


class Lookup:
    """The images of a command's data sets. Ids may recur among them, and the first data set comes first."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.images: list[KnownImage] = []
        for dataset in datasets:
            masks = grouped(
                zip(dataset.masks["image_id"], _masks(dataset), strict=True), lambda pair: pair[0]
            )
            self.images += [
                KnownImage(image_id, rows[0].image, rows, [mask for _, mask in masks.get(image_id, [])])
                for image_id, rows in grouped(dataset.found, lambda row: row.image_id).items()
            ]
        self._by_id = grouped(self.images, lambda image: image.image_id)
        self._by_spelling = defaultdict(list)
        for image in self.images:
            for spelling in {plain(image.image_id), plain(id_of(image.path))}:
                self._by_spelling[spelling].append(image)

    def named(self, name: str) -> list[KnownImage]:
        """By id or file name, also in other letter case, or as a spreadsheet saves `007`. Never a guess."""
        if name in self._by_id:
            return self._by_id[name]
        alike = self._by_spelling.get(plain(name)) or self._by_spelling.get(plain(id_of(name)), [])
        return alike if len({image.image_id for image in alike}) == 1 else []


def mask_keys(dataset: Dataset) -> list[MaskKey]:
    """For each mask, what it is known by under every filter, and after its image got another id."""
    images = dataset.images["path"].repeat(dataset.images["n_masks"])
    masks = dataset.masks
    return list(zip(images, masks["path"], masks["annotator"], dataset.mask_cache.digests, strict=True))


def masks_named(name: str, masks: Iterable[KnownMask]) -> list[KnownMask]:
    masks = list(masks)
    exact = [mask for mask in masks if name in (mask.name, mask.blind_name)]

    def fits(mask: KnownMask) -> bool:
        own = _parts(mask.name)  # which a path from another machine ends with
        return is_name_of(name, str(mask.source.path), mask.annotator) or _parts(name)[-len(own) :] == own

    return exact or list(filter(fits, masks))


def is_name_of(name: str, path: str, annotator: str) -> bool:
    """The end of the file's path, with or without its extension and annotator; or the annotator alone."""
    parts = _parts(name)
    forms = path, path.rpartition(".")[0], f"{path}#{annotator}"
    return plain(name) == plain(annotator) or any(_parts(form)[-len(parts) :] == parts for form in forms)


@lru_cache(maxsize=1024)
def _parts(path: str) -> tuple[str, ...]:
    return tuple(match_key(part) for part in path_parts(path) if part not in ("", ".", ".."))


def _masks(dataset: Dataset) -> list[KnownMask]:
    masks, sources = dataset.masks, dataset.mask_cache.sources
    columns = mask_names(dataset), mask_digests(dataset), masks["annotator"], sources, mask_keys(dataset)
    return list(map(KnownMask, *columns, masks["digest"], masks["area"], blind_names(dataset)))
