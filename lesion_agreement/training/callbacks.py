"""The callbacks of a run. After an epoch they write `best.ckpt`, `metrics.csv` and `last.ckpt`.

A kill between these only repeats the epoch.
"""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.training.checkpoints import write_checkpoint
from lesion_agreement.training.steps import epoch_seed

log = logging.getLogger(__name__)


class EpochSeed(Callback):
    """Seeds each epoch, so that dropout draws the same in a resumed run."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        torch.manual_seed(epoch_seed(self.seed, trainer.current_epoch))


class DivergenceCheck(Callback):
    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures = _figures(trainer)
        # No loss has seen the last step's weights, and a task need not validate. Squared, since
        # normalisation makes a flat but finite output of weights whose variance overflows.
        finite = [weights.detach().square().isfinite().all() for weights in pl_module.network.parameters()]
        if not (all(map(math.isfinite, figures.values())) and torch.stack(finite).all()):
            raise UserError(
                f"The training diverged in epoch {trainer.current_epoch + 1} ({_shown(figures)}). "
                "Lower optimizer.lr."
            )


class BestWeights(Callback):
    """Stores the network alone, as it was validated: another callback may lend it averaged weights."""

    def __init__(self, path: Path, contents: Callable[[], dict[str, Any]], score: float | None) -> None:
        """`contents` gives what is stored beside the weights, and `score` is the one to beat."""
        self.path, self.contents, self.score = path, contents, score
        self.validated: dict[str, torch.Tensor] = {}

    def on_validation_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if not trainer.sanity_checking:
            self.validated = self.validated or _copied(pl_module.network)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        weights, self.validated = self.validated, {}
        if pl_module.monitor:
            score, sign = _figures(trainer).get(pl_module.monitor), 1 if pl_module.mode == "max" else -1
            if score is None or (self.score is not None and sign * score <= sign * self.score):
                return
            self.score = score
        stored = {"state_dict": weights or _copied(pl_module.network), "score": self.score}
        write_checkpoint(self.path, {**self.contents(), **stored, "epoch": trainer.current_epoch})


class MetricsTable(Callback):
    """Writes a row of `metrics.csv` and a line of the log for each epoch."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.history: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started, self.lr = time.perf_counter(), trainer.optimizers[0].param_groups[0]["lr"]
        pl_module.log("lr", self.lr)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch, figures = trainer.current_epoch, _figures(trainer)
        step = (epoch + 1) * int(trainer.num_training_batches)
        seconds = round(time.perf_counter() - self.started, 3)
        self.history.append({"epoch": epoch, "step": step, "lr": self.lr, **figures, "seconds": seconds})
        self.folder.write_table("metrics", pd.DataFrame(self.history))
        log.info("  epoch %d/%d: %s (%.1f s)", epoch + 1, trainer.max_epochs, _shown(figures), seconds)


class LastCheckpoint(Checkpoint):
    """Writes `last.ckpt` after every epoch but the final one.

    `ModelCheckpoint` would also store the epoch that stops a run early, and resuming would go past it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.should_stop and trainer.current_epoch + 1 != trainer.max_epochs:
            trainer.save_checkpoint(self.path, weights_only=False)


class CompiledSteps(Callback):
    """Lifts the stance `force_eager` for the training steps. Compiling for validation would not pay."""

    def on_train_batch_start(self, *_: Any) -> None:
        torch.compiler.set_stance("default")
        torch.compiler.cudagraph_mark_step_begin()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        torch.compiler.set_stance("force_eager")
        if trainer.accumulate_grad_batches > 1:  # a CUDA graph's next replay overwrites its gradients
            for weights in pl_module.parameters():
                weights.grad = None if weights.grad is None else weights.grad.clone()


class EpochProgress(Callback):
    """Shows a bar during each epoch, which then gives way to the epoch's line of the log."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.steps = Progress(None, f"Epoch {trainer.current_epoch + 1}", int(trainer.num_training_batches))

    def on_train_batch_end(self, *_: Any) -> None:
        self.steps.update()

    def on_train_epoch_end(self, *_: Any) -> None:
        self.steps.close()


def _figures(trainer: Trainer) -> dict[str, float]:
    """What was logged in this epoch. Lightning also keeps the figures of an earlier validation."""
    validated = (trainer.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1) == 0
    logged = sorted(trainer.callback_metrics.items(), key=lambda item: item[0] != "train_loss")
    return {
        name: value.item()
        for name, value in logged
        if name != "lr" and (validated or not name.startswith("val_"))
    }


def _shown(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in figures.items())


def _copied(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: values.to("cpu", copy=True) for name, values in network.state_dict().items()}
