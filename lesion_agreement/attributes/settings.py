"""The keys of `train task=attributes`. Imports no torch."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lesion_agreement.data.settings import GRID_SIDE
from lesion_agreement.runs.settings import BatchDataSettings, Head, NetworkSettings, RunSettings, with_probe
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

Augmentation = Literal["none", "flips", "standard"]
Thresholds = Literal["half", "validation"]

_FEWEST_SUPERPIXELS = 4


class SuperpixelDataSettings(BatchDataSettings):
    superpixels: int = Field(ge=0, le=1500)

    @model_validator(mode="after")
    def _superpixels_or_a_grid(self) -> Self:
        if 0 < self.superpixels < _FEWEST_SUPERPIXELS:
            raise ValueError(f"data.superpixels must be {_FEWEST_SUPERPIXELS} or more, or 0 for a grid.")
        if not self.superpixels and self.size < GRID_SIDE:  # a cell would have no pixel
            raise ValueError(f"data.superpixels=0 needs a data.size of {GRID_SIDE} or more.")
        return self


@defaults_from("task/keys/attributes", "model")
class ModelSettings(NetworkSettings):
    name: Literal["pooled", "patches", Head]
    encoder: str
    patch_size: int | None = Field(FROM_CONF, ge=16, le=1024)
    max_stride: int | None = Field(FROM_CONF, ge=4)

    @model_validator(mode="before")
    @classmethod
    def _only_what_applies(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Clear the keys that this model lacks, so that one sweep can hold both models."""
        given = with_probe(given, {"pooled": "probe_conv"})
        if given.get("name") != "pooled":
            given |= {"max_stride": None}
        if given.get("name") != "patches":
            return given | {"patch_size": None}
        if not given.get("patch_size"):
            raise ValueError("model=patches needs model.patch_size.")
        return given


@defaults_from("task/keys/attributes", "loss")
class LossSettings(Settings):
    jaccard_weight: float = Field(FROM_CONF, ge=0)
    rare_weight: float = Field(FROM_CONF, ge=0, le=1)


@defaults_from("task/keys/attributes")
class TrainSettings(RunSettings):
    task: Literal["attributes"]
    data: SuperpixelDataSettings
    model: ModelSettings
    augmentation: Augmentation
    loss: LossSettings = LossSettings()
    replicas: int = Field(ge=0)
    thresholds: Thresholds = FROM_CONF
    min_superpixels: int | None = Field(FROM_CONF, ge=0)
    calibrate: bool | None = FROM_CONF
    batch_sizes: dict[str, int] = Field(default_factory=dict)  # read only through data.batch_size
    superpixel_counts: dict[str, int] = Field(default_factory=dict)  # and these through data.superpixels

    def without_effect(self) -> set[str]:
        keys = super().without_effect() | {"batch_sizes", "superpixel_counts", "data.mask_size"}
        return keys | {"data.size", "loss"} if self.model.patch_size else keys
