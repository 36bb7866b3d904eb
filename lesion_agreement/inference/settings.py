"""The keys of `predict`. Imports no torch."""

from collections.abc import Collection
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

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
    coverage: float | None = Field(None, gt=0, lt=1)
    style: str | None = None
    style_from: Paths = ()
    onnx: Path | None = None
    allow_import: Names = ()
    replicas: int | None = Field(None, ge=0)
    seed: int = Field(0, ge=0)
    min_superpixels: int | None = Field(None, ge=0)
    accelerator: Accelerator = "auto"
    cache_dir: Path | None = None

    @model_validator(mode="after")
    def _one_style(self) -> Self:
        if self.style and self.style_from:
            raise ValueError("style_from chooses the style. Give it or style, not both.")
        return self

    def output_folder(self) -> Path:
        return self.output_dir or Path("outputs", "predictions", self.images[0].resolve().stem)

    def refuse_unused(self, task: str, keys: Collection[str]) -> None:
        """Stop at a key that would be ignored. `keys` are those that `task` reads beyond the common ones."""
        given = self.model_dump(exclude_defaults=True, exclude={*_OF_EVERY_TASK, *keys})
        if given:
            raise UserError(
                f"The checkpoint is for task={task}, which does not use {', '.join(given)}. "
                f"Its keys are {', '.join(keys)}."
            )
