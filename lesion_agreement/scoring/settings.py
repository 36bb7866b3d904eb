"""The keys of `evaluate`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.settings import Settings


class EvaluateSettings(Settings):
    predictions: Path
    baseline: Path | None = None
    data: DataSettings
    task: Literal["segmentation"] = "segmentation"
    split: Literal["train", "validation", "test", "all"] | None = None
    ids: Path | None = None
    squashed: bool = False
    predictions_color: Literal["white", "black"] | None = None
    baseline_color: Literal["white", "black"] | None = None
    prediction_orientation: Literal["stored", "displayed"] | None = None
    seed: int = Field(0, ge=0)
    output_dir: Path | None = None
    cache_dir: Path | None = None

    def folders(self) -> dict[str, Path]:
        """The folders to score, by the key that names them."""
        given = {"predictions": self.predictions, "baseline": self.baseline}
        return {role: folder.expanduser().absolute() for role, folder in given.items() if folder}
