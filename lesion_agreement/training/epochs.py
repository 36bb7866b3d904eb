"""The callback that shows each epoch's progress and stores its outcome."""

import logging
import math
import time
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError
from lesion_agreement.study.run_folder import RunFolder
from lesion_agreement.training.checkpoints import as_tensor, write_checkpoint
from lesion_agreement.training.module import TaskModule
from lesion_agreement.training.steps import epoch_seed

log = logging.getLogger(__name__)


class EpochKeeper(Callback):
    """After each epoch writes `best.ckpt` if it improved, `metrics.csv`, and `last.ckpt`, in that order.

    A kill between them only repeats the epoch. Lightning's own `last.ckpt` moves only when the best does.
    """

    def __init__(
        self,
        module: TaskModule,
        folder: RunFolder,
        seed: int,
        patience: int | None,
        best: tuple[int, float | None] | None,
        seen: Seen,
    ) -> None:
        self.module, self.history = module, module.history
        self.folder = folder
        self.seed = seed
        self.seen = as_tensor(seen)
        self.patience = patience or math.inf
        self.best_epoch, self.best_score = best or (-1, None)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history[:] = state_dict["history"]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        torch.manual_seed(epoch_seed(self.seed, len(self.history)))
        self._started = time.perf_counter()
        self._first_lr = self.module.optimizer_settings.lr * self.module.rate(0)
        self._bar = tqdm(total=trainer.num_training_batches, unit="batch", leave=False, disable=None)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.close()
        module, epoch = self.module, len(self.history)
        means = module.take_epoch_means()
        shown = ", ".join(f"{name} {value:.4f}" for name, value in means.items())
        # No loss has seen the last step's weights, and a task need not validate.
        if not all(map(math.isfinite, means.values())) or not _is_finite(module.network):
            raise UserError(f"The training diverged in epoch {epoch + 1} ({shown}). Lower optimizer.lr.")
        seconds = round(time.perf_counter() - self._started, 3)
        figures = {"lr": self._first_lr, **means}
        step = (epoch + 1) * int(trainer.num_training_batches)
        self.history.append({"epoch": epoch, "step": step, **figures, "seconds": seconds})

        score = means[module.monitor] if module.monitor else None
        if score is None or self.best_score is None or module.merit(score) > module.merit(self.best_score):
            self.best_epoch, self.best_score = epoch, score
            on_cpu = {name: values.cpu() for name, values in module.network.state_dict().items()}
            weights = {"description": module.description(), "state_dict": on_cpu, "seen": self.seen}
            write_checkpoint(
                self.folder.best_checkpoint, {**weights, "epoch": epoch, "score": self.best_score}
            )
        self.folder.write_table("metrics", pd.DataFrame(self.history))
        if epoch - self.best_epoch >= self.patience:
            trainer.should_stop = True
        elif epoch + 1 != trainer.max_epochs:
            trainer.save_checkpoint(self.folder.last_checkpoint, weights_only=False)

        for logger in trainer.loggers:
            logger.log_metrics({"epoch": epoch, **figures}, step=step)
        log.info("  epoch %d/%d: %s (%.1f s)", epoch + 1, trainer.max_epochs, shown, seconds)


def _is_finite(network: torch.nn.Module) -> bool:
    """Squared, since normalisation makes a flat but finite output of weights whose variance overflows."""
    return bool(
        torch.stack([weights.detach().square().isfinite().all() for weights in network.parameters()]).all()
    )
