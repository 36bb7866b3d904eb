"""What a checkpoint knows from its validation images, so that the one file is enough to predict."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lesion_agreement.runs.checkpoints import checkpoint_identity, run_of
from lesion_agreement.training.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from lesion_agreement.training.familiarity import Familiarity

_MOST_DOUBTED = 0.17  # of the good predictions
_DOUBTED_PER_POOR = 4


@dataclass(frozen=True)
class Calibration:
    """A run of an earlier release has at most the table, and that only in its folder."""

    table: pd.DataFrame | None = None  # as in calibration.csv
    mask_size: int = 0  # the side of the square on which a band's margins were measured
    least_confidence: float = np.inf
    familiarity: Familiarity | None = None

    def store_in(self, checkpoint: Path) -> None:
        """The images get numbers for their ids. The checkpoint keeps its identity, as its weights stay."""
        assert self.table is not None and self.familiarity
        table = self.table.drop(columns=["confidence", "jaccard"], errors="ignore")
        if "image_id" in table:
            table["image_id"] = pd.factorize(table["image_id"])[0]
        stored = vars(self) | {"table": table.to_dict("list"), "familiarity": vars(self.familiarity)}
        contents = read_checkpoint(checkpoint) | {"calibration": stored}
        write_checkpoint(checkpoint, contents, checkpoint_identity(checkpoint))


def read_calibration(checkpoint: Checkpoint) -> Calibration:
    if stored := checkpoint.contents.get("calibration"):
        parts = {"table": pd.DataFrame(stored["table"]), "familiarity": Familiarity(**stored["familiarity"])}
        return Calibration(**stored | parts)
    if (run := run_of(checkpoint.path)) and (record := run.read_record()):
        return Calibration(run.calibration(), int(record.settings.get("data.mask_size", 0)))
    return Calibration()


def least_confidence(confidences: ArrayLike, is_good: ArrayLike) -> float:
    """Return the confidence below which a prediction is to be checked, from those of unseen images.

    It gives up a share of the good predictions, which is smaller where few predictions are poor. If none is
    good, all are to be checked.
    """
    good = np.asarray(confidences, float)[np.asarray(is_good, bool)]
    if not len(good):
        return np.inf
    n_poor = np.size(is_good) - len(good)
    return float(np.quantile(good, min(_MOST_DOUBTED, _DOUBTED_PER_POOR * (n_poor + 1) / np.size(is_good))))
