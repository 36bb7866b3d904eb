"""The record of which images a model has seen, in its checkpoint and beside its predictions."""

import io
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.duplicates import HASH_BYTES, Hashes, perceptual_hashes
from lesion_agreement.data.splits.fingerprints import NAME, ORIGINAL, Fingerprints
from lesion_agreement.errors import if_damaged, refuse_newer
from lesion_agreement.io.ledger import predictions_in
from lesion_agreement.io.problems import BadFile
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import THUMBNAIL_SIZE, read_image

FORMAT_VERSION = 1
RECORD_IS_LOST = "is missing or damaged, so nothing says which images its model saw."
SEEN_FILE = ".seen-{}.npz"  # by task, as one folder may hold the predictions of all three


@dataclass(frozen=True)
class Seen:
    """Models and their data combine with `|`. `Seen()` has seen nothing."""

    images: Fingerprints = field(default_factory=lambda: Fingerprints.of_table(pd.DataFrame()))
    complete: bool = True  # false where images are unknown, or known only by name
    # Beside predictions: whether each predicted image is of a seen case, by its id.
    predicted: Mapping[str, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> "Seen":
        return cls(Fingerprints.of(dataset))

    @classmethod
    def by_name(cls, images: pd.DataFrame) -> "Seen":
        """Where the pictures are not at hand, every image with one of these ids counts as seen."""
        known = Fingerprints.of_table(images)
        known.keys[:, ORIGINAL], known.keys[:, NAME] = known.keys[:, NAME], 0
        return cls(Fingerprints(known.keys, known.pictures), complete=False)

    def __or__(self, other: "Seen") -> "Seen":
        both = Fingerprints.joined([self.images, other.images])
        rows = np.unique(np.hstack([both.pictures.view(np.uint64), both.keys]), axis=0)
        pictures, keys = (part.copy() for part in np.hsplit(rows, [HASH_BYTES // 8]))
        return Seen(Fingerprints(keys, pictures.view(np.uint8)), self.complete and other.complete)

    def with_predicted(
        self, images: Mapping[str, str], earlier: "Seen | None", hashes: Mapping[str, Hashes]
    ) -> "Seen":
        """For the predictions of `images` (paths by id), which join those of an `earlier` command.

        The truth may come without pictures, so these are compared now.
        """
        table = pd.DataFrame(list(images.items()), columns=["image_id", "image"])
        cases, seen = CaseGraph([fingerprints_of_files(table, hashes), self.images]).by_set()
        found = dict(zip(images, np.isin(cases, seen).tolist(), strict=True))
        same_model = earlier and np.array_equal(earlier.images.keys, self.images.keys)
        return replace(self, predicted={**(earlier.predicted if earlier and same_model else {}), **found})

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(
            file,
            format_version=FORMAT_VERSION,
            keys=self.images.keys,
            pictures=self.images.pictures,
            complete=self.complete,
            predicted=np.array(list(self.predicted), str),
            found=np.array(list(self.predicted.values()), bool),
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, contents: Any, path: Path) -> "Seen":
        """`contents` is a buffer from the file `path`."""
        with if_damaged(f"{path} {RECORD_IS_LOST} Restore it, or repeat the command that wrote it."):
            arrays = np.load(io.BytesIO(contents))
            if "grey" in arrays:  # up to 0.2.0, a generator kept names and thumbnails
                names = pd.DataFrame(arrays["texts"], columns=["image_id", "group", "digest"])
                pictures = perceptual_hashes(arrays["grey"][..., None].repeat(3, axis=-1))
                return cls(Fingerprints.of_table(names, pictures))
            refuse_newer(path, int(arrays["format_version"]), FORMAT_VERSION)
            predicted = dict(zip(arrays["predicted"].tolist(), arrays["found"].tolist(), strict=True))
            return cls(Fingerprints(arrays["keys"], arrays["pictures"]), bool(arrays["complete"]), predicted)


def read_seen(folder: Path, task: str) -> Seen | None:
    """Read the record that lies in `folder`, if there is one."""
    path = folder / SEEN_FILE.format(task)
    return Seen.from_bytes(path.read_bytes(), path) if path.is_file() else None


def seen_behind(folder: Path, task: str) -> Seen | None:
    """Read the record for a folder's predictions. A subfolder such as `outer/` has it in its parent."""
    folder = folder.resolve()
    if record := read_seen(folder, task):
        return record
    is_subfolder = any(name.startswith(f"{folder.name}/") for name in predictions_in(folder.parent))
    return read_seen(folder.parent, task) if is_subfolder else None


def seen_behind_masks(dataset: Dataset) -> Seen:
    """Return what the models have seen that predicted some of a data set's lesion and attribute masks."""
    attributes = dataset.images.reindex(columns=ATTRIBUTES, fill_value="").to_numpy().ravel()
    paths: dict[str, Iterable[str]] = {"segmentation": dataset.masks["path"], "attributes": attributes}
    seen = Seen()
    for task, files in paths.items():
        used = {os.path.split(path) for path in files if path}
        for folder in {folder for folder, _ in used}:
            if record := seen_behind(Path(folder), task):
                seen |= record
            elif any((folder, name) in used for name in predictions_in(Path(folder))):
                seen |= Seen(complete=False)
    return seen


def fingerprints_of_files(images: pd.DataFrame, hashes: Mapping[str, Hashes]) -> Fingerprints:
    """Fingerprint a table with the paths in `image`. An image without a readable file is known by its names.

    `hashes` spares the decoding of some paths.
    """

    def read(path: str) -> tuple[str, Hashes]:
        if path:
            with suppress(BadFile):
                own = hashes.get(path)
                if own is None:
                    own = perceptual_hashes(read_image(path, THUMBNAIL_SIZE).thumbnail[None])
                return "" if own.any() else file_digest(path), own  # only a flat image needs its digest
        return "", np.zeros((1, HASH_BYTES), np.uint8)

    digests, pictures = zip(*on_all_cores(read, images["image"].tolist(), "Recognising images"), strict=True)
    return Fingerprints.of_table(images.assign(digest=digests), np.concatenate(pictures))
