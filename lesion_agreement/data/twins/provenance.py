"""Which real images the models behind a folder of twins saw, and which the twins were made from."""

from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np

from lesion_agreement.data.splits.fingerprints import Fingerprints
from lesion_agreement.data.splits.seen import RECORD_IS_LOST, Seen
from lesion_agreement.errors import if_damaged, refuse_newer
from lesion_agreement.io.atomic import replacing

FORMAT_VERSION = 2
MANIFEST, PROVENANCE = "manifest.csv", "provenance.npz"
SUFFIX = "_synthetic"  # a twin's id is its source's with this


@dataclass(frozen=True)
class Provenance:
    """`provenance.npz`, beside the twins' manifest. File i, by its digest, is the twin of source i."""

    seen: Seen  # by the generator
    sources: Fingerprints
    twin_digests: list[str]
    mask_models: Seen = field(default_factory=Seen)  # by the models that predicted its masks, or the sources'

    def write(self, folder: Path) -> None:
        records = {"seen": self.seen, "sources": Seen(self.sources), "mask_models": self.mask_models}
        arrays: dict = {name: np.frombuffer(record.to_bytes(), np.uint8) for name, record in records.items()}
        with replacing(folder / PROVENANCE) as partial, partial.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, twins=self.twin_digests, **arrays)

    @classmethod
    def read(cls, folder: Path) -> "Provenance":
        path = folder / PROVENANCE
        way_out = "Restore it, or make the twins again with python -m lesion_agreement.synthesize."
        with if_damaged(f"{path} {RECORD_IS_LOST} {way_out}"):
            arrays = np.load(BytesIO(path.read_bytes()))
            refuse_newer(path, version := int(arrays["format_version"]), FORMAT_VERSION)
            seen, sources = (Seen.from_bytes(arrays[name], path) for name in ("seen", "sources"))
            models = Seen.from_bytes(arrays["mask_models"], path) if version > 1 else Seen(complete=False)
            return cls(seen, sources.images, arrays["twins"].tolist(), models)
