"""The keys of `train task=diagnosis`. Imports no torch."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from lesion_agreement.data.dataset import data_name
from lesion_agreement.data.settings import Paths
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.diagnosis.twins import add_twins
from lesion_agreement.inference.settings import MAX_REPLICAS
from lesion_agreement.runs.naming import Level
from lesion_agreement.runs.settings import BatchDataSettings, Head, NetworkSettings, RunSettings, with_probe
from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

Augmentation = Literal["none", "standard", "scenario_j"]
Balance = Literal["none", "weights", "sampling", "logits", "mixed"]
Monitor = Literal["val_loss", "val_balanced_accuracy"]


def source_size(size: int, is_probe: bool = False) -> int:
    """Return the side of the image that views of `size` are cut from, so that few crops are enlarged.

    A probe takes the pixels that the other tasks take, and so shares their features.
    """
    return size if is_probe else size * 5 // 4


@defaults_from("task/keys/diagnosis", "data")
class LabelledDataSettings(BatchDataSettings):
    synthetic: Paths = FROM_CONF
    synthetic_ratio: float = Field(FROM_CONF, gt=0)
    synthetic_classes: Literal["all", "rare"] = FROM_CONF

    def with_additions(self, data: PreparedData, cache_dir: Path) -> PreparedData:
        if not self.synthetic:
            return data
        choices = self.synthetic_ratio, self.synthetic_classes == "rare"
        return data.changed(lambda fold: add_twins(fold, self.synthetic, self, cache_dir, *choices))


class ModelSettings(NetworkSettings):
    name: Literal["timm", "inception_v4", "resnet152", "densenet161", Head]
    encoder: str

    @model_validator(mode="before")
    @classmethod
    def _probe(cls, given: dict[str, Any]) -> dict[str, Any]:
        return with_probe(given, {"timm": "probe_conv"})


@defaults_from("task/keys/diagnosis", "loss")
class LossSettings(Settings):
    label_smoothing: float = Field(FROM_CONF, ge=0, lt=1)


class ReplicaSettings(Settings):
    holdout: int = Field(ge=0, le=MAX_REPLICAS)
    test: int = Field(ge=0, le=MAX_REPLICAS)


@defaults_from("task/keys/diagnosis")
class TrainSettings(RunSettings):
    task: Literal["diagnosis"] = "diagnosis"
    data: LabelledDataSettings
    model: ModelSettings
    augmentation: Augmentation
    rare_boost: float = Field(FROM_CONF, ge=0, le=1)
    balance: Balance
    loss: LossSettings = LossSettings()
    replicas: ReplicaSettings
    monitor: Monitor | None = FROM_CONF
    calibrate: bool | None = FROM_CONF
    sizes: dict[str, int] = Field(default_factory=dict)  # read only through data.size

    def data_to_prepare(self) -> LabelledDataSettings:
        return self.data.model_copy(update={"size": source_size(self.data.size, self.model.is_probe)})

    def data_description(self, data: PreparedData) -> dict[str, Level]:
        twins = {"data.synthetic": data_name(self.data.synthetic)} if self.data.synthetic else {}
        return super().data_description(data) | twins

    def applied_monitor(self) -> Monitor | None:
        """Early stopping and the plateau schedule need a figure to watch."""
        watches = self.trainer.patience or self.optimizer.schedule == "plateau"
        return self.monitor or ("val_loss" if watches else None)

    def without_effect(self) -> set[str]:
        keys = super().without_effect() | {"sizes", "data.mask_size", "data.synthetic"}
        if not self.data.synthetic:
            keys |= {"data.synthetic_ratio", "data.synthetic_classes"}
        return keys
