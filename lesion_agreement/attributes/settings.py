"""The keys of `train task=attributes`. Imports no torch."""

from typing import Any, Literal

from pydantic import Field, model_validator

from lesion_agreement.runs.probe_settings import Head, with_probe
from lesion_agreement.runs.settings import BatchDataSettings, NetworkSettings, RunSettings

Augmentation = Literal["none", "standard"]


class SuperpixelDataSettings(BatchDataSettings):
    superpixels: int = Field(ge=4, le=1500)


class ModelSettings(NetworkSettings):
    name: Literal["pooled", "patches", Head]
    encoder: str
    patch_size: int | None = Field(None, ge=16, le=1024)

    @model_validator(mode="before")
    @classmethod
    def _only_what_applies(cls, given: dict[str, Any]) -> dict[str, Any]:
        """One sweep can then hold both models."""
        given = with_probe(given, {"pooled": "probe_conv"})
        if given.get("name") != "patches":
            return given | {"patch_size": None}
        if not given.get("patch_size"):
            raise ValueError("model=patches needs model.patch_size.")
        return given


class TrainSettings(RunSettings):
    task: Literal["attributes"]
    data: SuperpixelDataSettings
    model: ModelSettings
    augmentation: Augmentation
    replicas: int = Field(ge=0)
    min_superpixels: int | None = Field(None, ge=0)
    batch_sizes: dict[str, int] = Field(default_factory=dict)  # read only through data.batch_size

    def without_effect(self) -> set[str]:
        keys = super().without_effect() | {"batch_sizes", "data.mask_size"}
        return keys | {"data.size"} if self.model.patch_size else keys
