"""Finds the image and the masks that a decision or a correction names, also by a code.

A code stands for a name in what is sent away. It is a digest of files' contents, which the recipient does not
get. So it stays the same wherever the files lie, and trying likely names leads nowhere.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath

import pandas as pd

from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.table import Decision, mask_names, short_digest
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import id_of, match_key, path_parts
from lesion_agreement.ingest.names import ORIGINS
from lesion_agreement.io.tables import plain
from lesion_agreement.pixels.reading import MaskSource

MaskKey = tuple[str, str, str, str]  # the image's path, and the mask's path, annotator and region
IMAGE_CODE = re.compile(r"(?P<of_file>img-[0-9a-f]{10})(-\d+)?", re.I)


@dataclass(eq=False)
class KnownMask:
    """A mask of the data, or a correction. Its fields start with the columns of `Dataset.masks`."""

    image_id: str
    path: str
    annotator: str
    tool: str
    skill: str
    origin: str  # one of ORIGINS
    digest: str
    area: float
    source: MaskSource
    file_digest: str
    name: str  # as `mask_names` gives it
    codes: tuple[str, ...] = ()  # the present one first
    rows: Sequence[Decision] = ()  # that hold this very outline, the oldest first
    decision: Decision | None = None  # the row that counts on it
    correction: "KnownMask | None" = None

    @property
    def short_digest(self) -> str:
        return short_digest(self.digest)

    @property
    def is_sent_back(self) -> bool:
        return self.decision is not None and self.decision.decision == "redo"

    @property
    def began_as_draft(self) -> bool:
        return self.origin.endswith("_draft")


@dataclass(eq=False)
class KnownImage:
    image_id: str
    code: str
    path: str
    listed: list[tuple[str, str]] = field(default_factory=list)  # each mask's path and annotator, used or not
    masks: list[KnownMask] = field(default_factory=list)  # those in use
    corrections: list[KnownMask] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)  # the rows that count on it, if it has no mask

    def key_of(self, mask: KnownMask) -> MaskKey:
        return self.path, mask.path, mask.annotator, mask.source.region


class Lookup:
    """The images of a command's data sets. Ids may recur among them, and the first data set comes first."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.images = [image for dataset in datasets for image in known_images(dataset).values()]
        self._by_id = grouped(self.images, lambda image: image.image_id)
        self._by_file = grouped(self.images, lambda image: "-".join(image.code.split("-")[:2]))
        self._by_spelling = defaultdict(list)
        for image in self.images:
            for spelling in {plain(image.image_id), plain(id_of(image.path))}:
                self._by_spelling[spelling].append(image)

    def named(self, name: str) -> list[KnownImage]:
        """The images with this id, code or file name, also as a spreadsheet changes it. Never a guess."""
        if name in self._by_id:
            return self._by_id[name]
        if code := IMAGE_CODE.fullmatch(name.lower()):  # a part of the data may number its copies otherwise
            return sorted(self._by_file.get(code["of_file"], []), key=lambda image: image.code != code[0])
        alike = self._by_spelling.get(plain(name)) or self._by_spelling.get(plain(id_of(name)), [])
        return alike if len({image.image_id for image in alike}) == 1 else []

    def decided_in(self, row: Decision) -> KnownImage | None:
        """Of the images that the row names, the one with the masks that its reviewer saw."""
        images = self.named(row.image_id)
        fitting = [image for image in images if any(mask.short_digest in row.digests for mask in image.masks)]
        return next(iter(fitting or images), None)


def mask_keys(dataset: Dataset) -> list[MaskKey]:
    """For each mask, what it is known by under every filter, and after its image got another id."""
    images = dataset.images["path"].repeat(dataset.images["n_masks"])
    regions = [source.region for source in dataset.masks["source"]]
    return list(zip(images, dataset.masks["path"], dataset.masks["annotator"], regions, strict=True))


def masks_named(name: str, masks: Sequence[KnownMask]) -> list[KnownMask]:
    """List the masks with exactly this name or code, or else those that it fits loosely."""
    exact = [mask for mask in masks if name in (mask.name, *mask.codes)]
    return exact or [mask for mask in masks if is_name_of(name, mask.path, mask.annotator)]


def is_name_of(name: str, path: str, annotator: str) -> bool:
    """Whether `name` is the annotator, or the end of the path, with or without extension and `#annotator`."""
    parts = _parts(name)
    forms = path, path.rpartition(".")[0], f"{path}#{annotator}"
    return plain(name) == plain(annotator) or any(_parts(form)[-len(parts) :] == parts for form in forms)


@lru_cache(maxsize=1024)
def _parts(path: str) -> tuple[str, ...]:
    return tuple(match_key(part) for part in path_parts(path) if part not in ("", ".", ".."))


def known_images(dataset: Dataset) -> dict[str, KnownImage]:
    """By id, every image under the roots, whether or not the filters leave it."""
    codes, images = image_codes(dataset), dict[str, KnownImage]()
    rows = dataset.manifest[["image_id", "image", "mask", "annotator"]]
    for image_id, path, mask, annotator in rows.to_numpy().tolist():
        image = images.setdefault(image_id, KnownImage(image_id, codes.get(image_id, ""), path))
        if mask:
            image.listed.append((mask, annotator))
    masks = dataset.masks.assign(
        origin=lambda masks: masks["origin"].where(masks["origin"].isin(ORIGINS), "annotator"),
        name=mask_names(dataset),
        codes=mask_codes(dataset),
    )
    for row in masks.to_numpy().tolist():
        images[row[0]].masks.append(KnownMask(*row))
    return images


def image_codes(dataset: Dataset) -> dict[str, str]:
    """By id, the code of each readable image under the roots, whether or not the filters leave it.

    Further copies of one file get the endings `-2`, `-3` and so on.
    """
    paths = dataset.manifest.groupby("image_id")["image"].first()
    digests = dict(zip(dataset.images["path"], dataset.images["digest"], strict=True))
    digests |= file_digests((path for path in paths if path and path not in digests), dataset.cache_dir)[0]
    codes = paths.map(digests).dropna().map(lambda digest: f"img-{key_of(digest)[:10]}")
    copies = codes.groupby(codes).cumcount() + 1
    return {
        image_id: code if copy == 1 else f"{code}-{copy}"
        for image_id, code, copy in zip(codes.index, codes, copies, strict=True)
    }


def mask_codes(dataset: Dataset) -> list[tuple[str, str]]:
    """For each row of `masks` its code, and the one that a blind page wrote into version 1 of the table.

    Equal masks of an image differ by who drew them, and how.
    """
    masks = dataset.masks.assign(file=[PurePath(path).name for path in dataset.masks["path"]])
    present = _codes("mask", masks[["annotator", "tool", "skill", "digest"]], dataset)
    former = _codes("blind", masks[["image_id", "annotator", "digest", "file"]], dataset)
    return list(zip(present, former, strict=True))


def _codes(prefix: str, traits: pd.DataFrame, dataset: Dataset) -> list[str]:
    """A digest of each mask's traits, its image's file, and how many of that image's masks were alike."""
    keys = traits.assign(image=dataset.images["digest"].repeat(dataset.images["n_masks"]).to_numpy())
    keys["repeat"] = keys.groupby([dataset.masks["image_id"], *keys]).cumcount()
    return [f"{prefix}-{key_of(*key)[:8]}" for key in keys.to_numpy().tolist()]
