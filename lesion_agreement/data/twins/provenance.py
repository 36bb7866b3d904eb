"""Which real images a generator saw and which its twins were made from, in a form that finds their copies."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import replacing
from lesion_agreement.io.format_versions import refuse_newer

FORMAT_VERSION = 1
MANIFEST, PROVENANCE = "manifest.csv", "provenance.npz"

_COLUMNS = ("image_id", "group", "digest")


@dataclass(frozen=True)
class Fingerprints:
    """All that `leaks.find_cases` needs of a data set."""

    images: pd.DataFrame  # image_id, group, digest
    grey: NDArray[np.uint8]  # [n, 32, 32]; near copies are found by brightness alone

    @classmethod
    def of(cls, dataset: Dataset) -> "Fingerprints":
        colored = dataset.thumbnails()
        grey = cv2.cvtColor(colored.reshape(-1, *colored.shape[2:]), cv2.COLOR_RGB2GRAY)
        return cls(dataset.images[list(_COLUMNS)], np.asarray(grey, np.uint8).reshape(colored.shape[:3]))

    def thumbnails(self) -> NDArray[np.uint8]:
        return self.grey[..., None].repeat(3, axis=-1)

    def packed(self) -> NDArray[np.uint8]:
        """The bytes of an .npz file, which a checkpoint can hold as a tensor."""
        file = io.BytesIO()
        texts = np.array(self.images.to_numpy().tolist(), str)
        np.savez_compressed(file, texts=texts, grey=self.grey)
        return np.frombuffer(file.getbuffer(), np.uint8)

    @classmethod
    def unpacked(cls, packed: NDArray[np.uint8]) -> "Fingerprints":
        arrays = np.load(io.BytesIO(packed.tobytes()))
        return cls(pd.DataFrame(arrays["texts"], columns=list(_COLUMNS), dtype=str), arrays["grey"])


@dataclass(frozen=True)
class Provenance:
    """`provenance.npz`, beside the twins' manifest. File i, by its digest, is the twin of source i."""

    seen: Fingerprints
    sources: Fingerprints
    twin_digests: list[str]

    def write(self, folder: Path) -> None:
        with replacing(folder / PROVENANCE) as partial, partial.open("wb") as file:
            seen, sources = self.seen.packed(), self.sources.packed()
            np.savez(file, format_version=FORMAT_VERSION, seen=seen, sources=sources, twins=self.twin_digests)

    @classmethod
    def read(cls, folder: Path) -> "Provenance":
        path = folder / PROVENANCE
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                refuse_newer(path, int(arrays["format_version"]), FORMAT_VERSION)
                seen, sources = (Fingerprints.unpacked(arrays[name]) for name in ("seen", "sources"))
                return cls(seen, sources, arrays["twins"].tolist())
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is missing or damaged. Without it nothing says which images the twins' generator "
                "saw, so they cannot be used. Restore it, or make the twins again with "
                "python -m lesion_agreement.synthesize."
            ) from error
