"""The keys of `predict`. Imports no torch."""

from collections.abc import Collection
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from lesion_agreement.data.settings import Names, Paths
from lesion_agreement.errors import UserError
from lesion_agreement.runs.trainer_settings import Accelerator
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

MAX_REPLICAS = 1024
_OF_EVERY_TASK = {"checkpoint", "images", "output_dir", "accelerator", "cache_dir"}


@defaults_from("predict")
class PredictSettings(Settings):
    checkpoint: Paths
    images: Paths = FROM_CONF
    output_dir: Path | None = FROM_CONF
    flips: bool = FROM_CONF
    fill_holes: bool = FROM_CONF
    largest_component: bool = FROM_CONF
    probabilities: bool = FROM_CONF
    overlays: bool = FROM_CONF
    measurements: bool = FROM_CONF
    mm_per_pixel: float | None = Field(FROM_CONF, gt=0, allow_inf_nan=False)
    coverage: float | None = Field(FROM_CONF, gt=0, lt=1)
    style: str | None = FROM_CONF
    style_from: Paths = FROM_CONF
    onnx: Path | None = FROM_CONF
    allow_import: Names = FROM_CONF
    replicas: int | None = Field(FROM_CONF, ge=0, le=MAX_REPLICAS)
    seed: int = Field(FROM_CONF, ge=0)
    min_superpixels: int | None = Field(FROM_CONF, ge=0)
    accelerator: Accelerator = FROM_CONF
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
