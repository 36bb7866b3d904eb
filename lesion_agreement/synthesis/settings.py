"""The keys of `train task=synthesis`, and of `synthesize`. Imports no torch."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lesion_agreement.data.settings import CacheDir, DataSettings, Paths, default_cache_dir
from lesion_agreement.runs.settings import BatchDataSettings, NetworkSettings, RunSettings
from lesion_agreement.runs.trainer_settings import Accelerator
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

Upsampling = Literal["transposed", "resize"]

_LEAST_SIDE = 16  # VGG halves its input four times


@defaults_from("task/keys/synthesis", "data")
class CanvasDataSettings(BatchDataSettings):
    """`size` is the canvas's width."""

    height: int | None = Field(FROM_CONF, ge=_LEAST_SIDE)
    superpixels: int = Field(ge=4, le=2000)
    batch_size: int = Field(ge=1)  # no batch normalisation here


class ModelSettings(NetworkSettings):
    """`encoder` and `pretrained` are of the fixed networks that judge the images."""

    name: Literal["pix2pixhd"]
    encoder: str
    width: int = Field(ge=2, le=256)
    downsamplings: int = Field(ge=1, le=6)
    blocks: int = Field(ge=0, le=32)
    upsampling: Upsampling
    use_class: bool

    @model_validator(mode="before")
    @classmethod
    def _trained_whole(cls, given: dict[str, Any]) -> dict[str, Any]:
        if keys := [key for key in ("probe", "frozen_stages", "frozen_depthwise") if given.get(key)]:
            raise ValueError(f"A generator has no pretrained encoder to freeze. Leave model.{keys[0]} out.")
        return {key: value for key, value in given.items() if key != "probe"}


class LossSettings(Settings):
    matching_weight: float = Field(ge=0)
    vgg_weight: float = Field(ge=0)
    pixel_weight: float = Field(ge=0)


class TrainSettings(RunSettings):
    task: Literal["synthesis"]
    data: CanvasDataSettings
    model: ModelSettings
    loss: LossSettings

    @property
    def height(self) -> int:
        """By default as near to 4:3, the usual shape of a dermoscopy image, as the generator allows."""
        stride = 2**self.model.downsamplings
        return self.data.height or -(-3 * self.data.size // (4 * stride)) * stride

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        stride = 2**self.model.downsamplings
        for key, side in ("data.size", self.data.size), ("data.height", self.height):
            if side % stride or side < 2 * stride:
                raise ValueError(
                    f"{key}={side}: model.downsamplings={self.model.downsamplings} needs a multiple of "
                    f"{stride}, from {2 * stride}."
                )
        if self.height > self.data.size:
            raise ValueError(f"data.height={self.height} is above the width, data.size={self.data.size}.")
        if self.cross_validation:
            raise ValueError("A distance cannot be pooled over folds. Leave cross_validation out.")
        if self.trainer.patience or self.optimizer.schedule == "plateau":
            raise ValueError(
                "A generator must not depend on validation images, so task=synthesis has no "
                "trainer.patience and no optimizer.schedule=plateau. Set trainer.max_epochs."
            )
        return self

    def without_effect(self) -> set[str]:
        return super().without_effect() | {"optimizer.encoder_lr_factor"}


@defaults_from("synthesize", "data")
class SourceSettings(DataSettings):
    """The sizes and the split are the generator's."""

    extra: Paths = FROM_CONF


@defaults_from("synthesize")
class SynthesizeSettings(Settings):
    checkpoint: Paths
    data: SourceSettings = SourceSettings()
    part: Literal["training", "all"] = FROM_CONF
    output_dir: Path | None = FROM_CONF
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    accelerator: Accelerator = FROM_CONF
