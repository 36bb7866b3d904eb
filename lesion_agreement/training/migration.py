"""Lets a run resume that release 0.2.0 began, whose `last.ckpt` has no schedulers and one callback."""

import warnings
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.callbacks import EarlyStopping

from lesion_agreement.training.module import TaskModule


def migrated(
    last: dict[str, Any], module: TaskModule, datamodule: LightningDataModule, stopper: EarlyStopping | None
) -> dict[str, Any]:
    if "EpochKeeper" not in last["callbacks"]:
        return last
    last["callbacks"] = {"MetricsTable": last["callbacks"]["EpochKeeper"]}
    history = last["callbacks"]["MetricsTable"]["history"]
    last[type(datamodule).__qualname__] = {"next_epoch": len(history)}
    datamodule.load_state_dict({"next_epoch": len(history)})  # the schedulers below start the loader
    scores = [epoch[module.monitor] for epoch in history if module.monitor]
    if stopper:
        best = (max if module.mode == "max" else min)(scores)
        waited = {"best_score": torch.tensor(best), "wait_count": len(scores) - 1 - scores.index(best)}
        last["callbacks"][stopper.state_key] = stopper.state_dict() | waited

    on_plateaus = module.optimizer_settings.schedule == "plateau"
    for state, fresh in zip(last["optimizer_states"], module.configure_optimizers(), strict=True):
        scheduler = fresh["lr_scheduler"]["scheduler"]
        with warnings.catch_warnings(action="ignore"):  # of steps without the optimiser's
            for score in scores if on_plateaus else [None] * history[-1]["step"]:
                scheduler.step(score)
        state["param_groups"] = fresh["optimizer"].state_dict()["param_groups"]
        last["lr_schedulers"].append(scheduler.state_dict())
    return last
