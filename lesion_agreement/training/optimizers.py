"""Fused optimisers and their learning-rate schedules."""

import math
from typing import Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import nn

from lesion_agreement.training.settings import OptimizerSettings

_WARM_UP = 0.1  # of all steps
_CYCLE_FLOOR, _HALF_CYCLE_STEPS = 0.1, 500  # RECOD Titans'


def configure_optimizer(
    network: nn.Module, settings: OptimizerSettings, total_steps: int
) -> OptimizerLRSchedulerConfig:
    groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "lr": settings.lr}]
    for name, parameter in network.named_parameters():
        groups["encoder" in name.split(".")]["params"].append(parameter)
    if settings.encoder_lr_factor is not None:
        groups[1]["lr"] *= settings.encoder_lr_factor
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.name]
    optimizer = kind(groups, lr=settings.lr, weight_decay=settings.weight_decay, fused=True)

    def factor(step: int) -> float:
        if settings.schedule == "cosine":
            return warm_cosine(step, total_steps)
        return triangle(step) if settings.schedule == "cyclic" else 1.0

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def warm_cosine(step: int, total_steps: int) -> float:
    """Rises in a line to 1 over the first tenth of the steps, then falls along a cosine to 0."""
    warm_up = math.ceil(_WARM_UP * total_steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / max(1, total_steps - warm_up))) / 2


def triangle(step: int) -> float:
    """Rises in a line from a tenth to 1 in 500 steps, falls back in as many, and so on."""
    height = 1 - abs(step % (2 * _HALF_CYCLE_STEPS) / _HALF_CYCLE_STEPS - 1)
    return _CYCLE_FLOOR + (1 - _CYCLE_FLOOR) * height
