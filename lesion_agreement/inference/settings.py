"""The keys of `predict`. Imports no torch."""

from collections.abc import Collection
from pathlib import Path

from pydantic import Field

from lesion_agreement.data.settings import Names, Paths
from lesion_agreement.errors import UserError
from lesion_agreement.runs.trainer_settings import Accelerator
from lesion_agreement.settings import Settings

_OF_EVERY_TASK = {"checkpoint", "images", "output_dir", "accelerator", "cache_dir"}


class PredictSettings(Settings):
    checkpoint: Paths
    images: Paths = ()
    output_dir: Path | None = None
    flips: bool = False
    fill_holes: bool = False
    largest_component: bool = False
    probabilities: bool = False
    overlays: bool = False
    measurements: bool = False
    onnx: Path | None = None
    allow_import: Names = ()
    replicas: int | None = Field(None, ge=0)
    seed: int = Field(0, ge=0)
    min_superpixels: int | None = Field(None, ge=0)
    accelerator: Accelerator = "auto"
    cache_dir: Path | None = None

    def output_folder(self) -> Path:
        return self.output_dir or Path("outputs", "predictions", self.images[0].resolve().stem)

    def refuse_unused(self, task: str, keys: Collection[str]) -> None:
        """`keys` are those that `task` reads, beyond the ones of every task."""
        given = self.model_dump(exclude_defaults=True, exclude={*_OF_EVERY_TASK, *keys})
        if given:
            raise UserError(
                f"The checkpoint is for task={task}, which does not use {', '.join(given)}. "
                f"Its keys are {', '.join(keys)}."
            )
