"""The `trainer.*` and `optimizer.*` keys. Imports no torch, so that a mistake is reported at once."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from lesion_agreement.settings import Settings

Accelerator = Literal["auto", "cpu", "gpu"]
Precision = Literal["32-true", "bf16-mixed", "16-mixed"]
Schedule = Literal["constant", "cosine", "cyclic", "step", "linear", "plateau"]


def _runs_at_once(jobs: object) -> object:
    if jobs != "auto" and not (type(jobs) is int and jobs > 0):
        raise ValueError("give auto, or the number of runs to train at once")
    return jobs


Jobs = Annotated[int | Literal["auto"], BeforeValidator(_runs_at_once)]


class TrainerSettings(Settings):
    max_epochs: int = Field(ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)
    patience: int | None = Field(None, ge=1)
    accelerator: Accelerator = "auto"
    devices: int = 1
    precision: Literal["auto", Precision] = "auto"
    compile: bool = False
    cuda_graphs: bool = False

    @field_validator("devices", mode="before")
    @classmethod
    def _one_device(cls, devices: object) -> int:
        if devices != 1:
            raise ValueError(
                "one training uses one device. jobs=auto spreads a sweep over this machine's GPUs, "
                "launcher=ray or launcher=slurm over several machines, and CUDA_VISIBLE_DEVICES picks a GPU"
            )
        return 1


class OptimizerSettings(Settings):
    name: Literal["adam", "adamw", "sgd"]
    lr: float = Field(gt=0)
    encoder_lr_factor: float | None = Field(None, ge=0)  # pretrained weights want smaller steps
    weight_decay: float = Field(ge=0)
    momentum: float | None = Field(None, ge=0, lt=1)  # or Adam's first beta; null is 0.9
    schedule: Schedule
