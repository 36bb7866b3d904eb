"""Fused optimisers and their learning-rate schedules."""

import math
from typing import Any, Literal

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from lesion_agreement.runs.trainer_settings import OptimizerSettings, Schedule

_WARM_UP = 0.1  # of all steps
# The cyclic, step and plateau schedules are those of RECOD Titans.
_CYCLE_FLOOR, _HALF_CYCLE_STEPS = 0.1, 500
_STEP_AT = 12 / 30
_PLATEAU_EPOCHS, _PLATEAU_FLOOR = 10, 0.01


def make_optimizer(network: nn.Module, settings: OptimizerSettings, fused: bool = True) -> Optimizer:
    """Make an optimiser whose second group holds the weights under a module called `encoder`."""
    encoder_share = 1.0 if settings.encoder_lr_factor is None else settings.encoder_lr_factor
    groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "lr": settings.lr * encoder_share}]
    for name, parameter in network.named_parameters():
        groups["encoder" in name.split(".")]["params"].append(parameter)
    momentum = 0.9 if settings.momentum is None else settings.momentum
    shared: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay}
    shared["fused"] = fused or None  # False would also turn off the next fastest kind, `foreach`
    if settings.name == "sgd":
        optimizer = torch.optim.SGD(groups, momentum=momentum, **shared)
        # Where float16's loss scaler skips the first step, fused SGD would keep uninitialised memory.
        for weights in network.parameters():
            if momentum and weights.requires_grad:
                optimizer.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
        return optimizer
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.name]
    return kind(groups, betas=(momentum, 0.999), **shared)


def make_scheduler(
    optimizer: Optimizer, settings: OptimizerSettings, total_steps: float, mode: Literal["min", "max"] = "max"
) -> LRScheduler:
    if settings.schedule != "plateau":
        return LambdaLR(optimizer, lambda step: rate_factor(settings.schedule, step, total_steps))
    floors = [_PLATEAU_FLOOR * group["lr"] for group in optimizer.param_groups]
    return ReduceLROnPlateau(optimizer, mode, patience=_PLATEAU_EPOCHS - 1, threshold=0, min_lr=floors, eps=0)


def rate_factor(schedule: Schedule, step: int, total_steps: float) -> float:
    """Give the share of the highest learning rate that the schedule uses at this step."""
    match schedule:
        case "cosine":
            return warm_cosine(step, total_steps)
        case "cyclic":
            return triangle(step)
        case "step":
            return 1.0 if step < round(_STEP_AT * total_steps) else 0.1
        case "linear":  # constant for the first half
            return min(1.0, 2 * (1 - step / total_steps))
    return 1.0


def warm_cosine(step: int, total_steps: float) -> float:
    """Rises in a line to 1 over the first tenth of the steps, then falls along a cosine to 0."""
    warm_up = math.ceil(_WARM_UP * total_steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / max(1, total_steps - warm_up))) / 2


def triangle(step: int) -> float:
    """Rises in a line from a tenth to 1 in 500 steps, falls back in as many, and so on."""
    height = 1 - abs(step % (2 * _HALF_CYCLE_STEPS) / _HALF_CYCLE_STEPS - 1)
    return _CYCLE_FLOOR + (1 - _CYCLE_FLOOR) * height
