"""What a network learns from an image's several masks: one of them, or their consensus, and a weight."""

from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lesion_agreement.data.cache.arrays import Rows
from lesion_agreement.data.cache.store import Found, Record, Store
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.consensus import Consensus, consensus

Target = Literal["random", Consensus]
Weighting = Literal["none", "kappa"]

LESION = 240  # the level of certain lesion; halves, thirds, quarters, fifths and sixths of it are whole


class Targets:
    """A consensus is taken of the masks that `random` draws from: conditioned, at the network's size."""

    def __init__(self, data: Dataset, target: Target, conditioning: Conditioning) -> None:
        self.masks = data.conditioned(conditioning, data.size)
        self.first_mask, self.n_masks = data.images[["first_mask", "n_masks"]].to_numpy().T
        self.spans = data.mask_spans()
        self.consensus: Rows | None = None
        several = self.n_masks > 1
        self.consensus_row = several.cumsum() - 1
        if target != "random" and several.any():
            spans = [span for span in self.spans if len(span) > 1]
            fetch = partial(_fetch, data.cache_dir, target, data.size, self.masks, spans)
            self.consensus = Rows(fetch, (data.size, data.size))

    def draw(self, rows: NDArray[np.int64], generator: np.random.Generator) -> list[NDArray[np.uint8]]:
        """The target of each of these images: [size, size], from 0 to `LESION`."""
        drawn = self.first_mask[rows] + generator.integers(self.n_masks[rows])
        return [
            self.consensus[self.consensus_row[row]]
            if self.consensus is not None and self.n_masks[row] > 1
            else self.levels(mask)
            for row, mask in zip(rows, drawn, strict=True)
        ]

    def levels(self, mask: int) -> NDArray[np.uint8]:
        return self.masks[mask].view(np.uint8) * np.uint8(LESION)


def kappa_weights(kappas: NDArray[np.float64]) -> NDArray[np.float32]:
    """In proportion to kappa, with a mean of 1. Below chance is 0; one mask (NaN) is the average, 1."""
    known = kappas.clip(0)
    return np.nan_to_num(known / np.nanmean(known), nan=1.0).astype(np.float32)


def _fetch(cache_dir: Path, method: Consensus, size: int, masks: Rows, spans: Sequence[range]) -> Found:
    def make(at: int) -> Record:
        shares = consensus([masks[row] for row in spans[at]], method)
        return Record((), np.rint(shares * np.float32(LESION)).astype(np.uint8).tobytes())

    keys = [sha256(np.packbits([masks[row] for row in span]).tobytes()).hexdigest()[:32] for span in spans]
    store = Store(cache_dir, f"targets-{size}-{method}", (), size * size)
    return store.fetch(keys, make, f"Targets ({method})")
