"""What an image is recognised by: hashes of its names and of its picture."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.duplicates import (
    HASH_BYTES,
    Hashes,
    Pairs,
    perceptual_hashes,
    similar_pairs,
)
from lesion_agreement.ingest.names import Link
from lesion_agreement.io.tables import plain
from lesion_agreement.process import collecting_rarely

# The first columns of `keys`. Ids such as 001 recur in unrelated data sets, so two equal NAMEs join
# nothing; an image is joined to the one whose NAME is its ORIGINAL.
NAME, ORIGINAL, FILE, ISIC_ID, SOURCE = range(5)

_ISIC_ID = re.compile(r"ISIC[_-]?(\d{7})(?!\d)", re.I)
_EXTENSION = r"(?:jpe?g|png|bmp|tiff?|webp)"
# Roboflow's and Augmentor's names, which prove a common source even where that is absent.
_EXPORTED = re.compile(
    rf"(?:.*_original_)?(.+?)(?:(?:[_.]{_EXTENSION})?\.rf\.[0-9a-f]{{32}}|\.{_EXTENSION}_[0-9a-f-]{{36}})",
    re.I,
)
_CHANGED = re.compile(
    r"(.+?)(?:[ _.-]+(?:aug(?:mented)?|[hv]?flip(?:ped)?|mirror(?:ed)?|rot(?:ated)?|crop(?:ped)?|copy)"
    r"[ _(-]*\d*\)?)+",
    re.I,
)
_FROM_TABLES = ("patient", "lesion", "lesion number", "group")
_OF_DATASETS: WeakKeyDictionary[Dataset, "Fingerprints"] = WeakKeyDictionary()  # a command asks often


@dataclass(frozen=True)
class Fingerprints:
    """A row for each image. Only `keys` and `pictures` are ever stored."""

    keys: NDArray[np.uint64]  # [n, k]: the hash of each link, or 0
    pictures: Hashes
    links: Sequence[Sequence[Link]] = ()  # what `keys` were made from, for messages
    groups: Sequence[str] = ()  # which mean something only within one data set

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def copies(self) -> Pairs:
        return similar_pairs(self.pictures)

    @classmethod
    def of(cls, dataset: Dataset) -> "Fingerprints":
        if dataset not in _OF_DATASETS:
            _OF_DATASETS[dataset] = cls.of_table(dataset.images, perceptual_hashes(dataset.thumbnails()))
        return _OF_DATASETS[dataset]

    @classmethod
    @collecting_rarely()
    def of_table(cls, images: pd.DataFrame, pictures: Hashes | None = None) -> "Fingerprints":
        """From `image_id`, and those of `digest`, `group`, `stated_group` and `links` that the table has.

        A guessed group joins images within the table, but makes no key, since keys are stored.
        """
        table = images.reindex(columns=["image_id", "digest", "group", "links"], fill_value="").fillna("")
        rows = table.assign(group=images.get("stated_group", table["group"])).to_numpy().tolist()
        stated = {_key(*link) for link in {link for *_, own in rows for link in own}}
        links = [
            [*_name_links(name, digest), *_case_links(group, own, stated)]
            for name, digest, group, own in rows
        ]
        keys = np.zeros((len(rows), max(map(len, links), default=SOURCE + 1)), np.uint64)
        for row, own in zip(keys, links, strict=True):
            row[: len(own)] = [_key(kind, name) if name else 0 for kind, name in own]
        unknown = np.zeros((len(rows), HASH_BYTES), np.uint8)
        return cls(keys, unknown if pictures is None else pictures, links, table["group"].tolist())

    @classmethod
    def joined(cls, parts: Sequence["Fingerprints"]) -> "Fingerprints":
        if len(parts) == 1:
            return parts[0]
        width = max(part.keys.shape[1] for part in parts)
        keys = [np.pad(part.keys, ((0, 0), (0, width - part.keys.shape[1]))) for part in parts]
        return cls(np.concatenate(keys), np.concatenate([part.pictures for part in parts]))


def isic_id(name: str) -> str:
    """The ISIC Archive's id in a name such as ISIC_0000001_downsampled, or "". It is unique worldwide."""
    return f"ISIC_{found[1]}" if (found := _ISIC_ID.search(name)) else ""


def _name_links(name: str, digest: str) -> list[Link]:
    source = found[1] if (found := _EXPORTED.fullmatch(name)) else ""
    original = found[1] if (found := _CHANGED.fullmatch(source or name)) else source
    return [("name", name), ("name", original), ("file", digest), ("id", isic_id(name)), ("source", source)]


def _case_links(group: str, own: Sequence[Link], stated: set[int]) -> Iterator[Link]:
    """A group may be what another data set calls a patient or a lesion, unless this one has its own."""
    yield from dict.fromkeys(("id", isic_id(name)) if kind == "image" else (kind, name) for kind, name in own)
    named = {kind: name for kind, name in own if kind in _FROM_TABLES}
    if "patient" in named:
        return
    lesion = named.get("lesion", "")
    if "group" not in named and group and plain(group) != plain(lesion):  # all that is known, or inherited
        yield "group", named.setdefault("group", group)
    group = named.get("group", "")
    if group and _key("patient", group) not in stated:
        yield "patient", group
    name = lesion if lesion or _key("lesion", group) in stated else group
    if name:
        # Lesions and patients may both be numbered from 1: a number is taken for the widest that is known.
        yield "lesion number" if plain(name).isdigit() else "lesion", name


def _key(kind: str, name: str) -> int:
    text = f"{kind}/{plain(name) if kind in _FROM_TABLES else name.casefold()}"
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())
