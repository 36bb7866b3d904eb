"""The `trainer.*` and `optimizer.*` keys. Imports no torch, so that a mistake is reported at once."""

import inspect
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from lesion_agreement.settings import FROM_CONF, Settings, defaults_from

Accelerator = Literal["auto", "cpu", "gpu"]
Precision = Literal["32-true", "bf16-mixed", "16-mixed"]
Schedule = Literal["constant", "cosine", "cyclic", "step", "linear", "plateau"]
Jobs = Annotated[int, Field(strict=True, gt=0)] | Literal["auto"]

_NOT_FLAGS = {
    *("callbacks", "logger", "strategy", "num_nodes", "max_steps", "fast_dev_run", "val_check_interval"),
    *("plugins", "default_root_dir", "enable_checkpointing", "barebones"),
}


@defaults_from("train", "trainer")
class TrainerSettings(Settings):
    max_epochs: int = Field(ge=1)
    steps_per_epoch: int | None = Field(FROM_CONF, ge=1)
    patience: int | None = Field(FROM_CONF, ge=1)
    accelerator: Accelerator = FROM_CONF
    devices: Literal[1] = FROM_CONF
    precision: Literal["auto", Precision] = FROM_CONF
    compile: bool = FROM_CONF
    cuda_graphs: bool = FROM_CONF
    flags: dict[str, Any] = Field(default_factory=dict)  # the user's further arguments of Lightning's Trainer

    @model_validator(mode="before")
    @classmethod
    def _gather_flags(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not (added := given.keys() - cls.model_fields.keys()):
            return given
        from pytorch_lightning import Trainer

        if taken := sorted(added & _NOT_FLAGS):
            raise ValueError(
                f"trainer.{taken[0]} cannot be set, since a run has one device and resumes by whole epochs. "
                "There are trainer.max_epochs, trainer.steps_per_epoch, +callbacks.NAME._target_ and logger."
            )
        known = added & inspect.signature(Trainer).parameters.keys()
        flags = {name: given[name] for name in known if given[name] is not None}
        return {name: value for name, value in given.items() if name not in known} | {"flags": flags}


@defaults_from("train", "optimizer")
class OptimizerSettings(Settings):
    name: Literal["adam", "adamw", "sgd"]
    lr: float = Field(gt=0)
    encoder_lr_factor: float | None = Field(FROM_CONF, ge=0)  # pretrained weights want smaller steps
    weight_decay: float = Field(ge=0)
    momentum: float | None = Field(FROM_CONF, ge=0, lt=1)  # or Adam's first beta; null is 0.9
    schedule: Schedule
