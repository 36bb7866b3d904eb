"""The base of every task's LightningModule."""

from typing import Any, Literal

from pytorch_lightning import LightningModule
from torch import Tensor, nn

from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.optimizers import make_optimizer, make_scheduler

ADAMW = OptimizerSettings(name="adamw", lr=1e-3, weight_decay=0.01, schedule="cosine")


class TaskModule(LightningModule):
    """`best.ckpt` stores `network`. `last.ckpt` is Lightning's own checkpoint of the whole module."""

    monitor: str | None = None  # the logged figure that picks the checkpoint; None keeps the last epoch
    mode: Literal["min", "max"] = "max"

    def __init__(self, network: nn.Module, optimizer: OptimizerSettings) -> None:
        super().__init__()
        self.network, self.optimizer_settings = network, optimizer

    def forward(self, inputs: Tensor, features: Tensor | None = None) -> Tensor:
        """A probe can be given the features of its inputs."""
        return self.network(inputs) if features is None else self.network(inputs, features)

    def log_means(self, batch: Batch, **figures: Tensor) -> None:
        """Add a batch's figures to the epoch's means. No step waits for the device's values."""
        for name, value in figures.items():
            self.log(name, value.float(), on_step=False, on_epoch=True, batch_size=len(batch["image"]))

    def configure_optimizers(self) -> Any:
        return [self.optimization(self)]

    def optimization(self, part: nn.Module) -> dict[str, Any]:
        """Make the optimiser of `part` and its scheduler, in the form of `configure_optimizers`."""
        settings, trainer = self.optimizer_settings, self.trainer
        # Lightning cannot clip a fused optimiser's gradients in mixed precision.
        optimizer = make_optimizer(part, settings, fused=not trainer.gradient_clip_val)
        scheduler = make_scheduler(optimizer, settings, trainer.estimated_stepping_batches, self.mode)
        config = {"scheduler": scheduler, "interval": "step"}
        if settings.schedule == "plateau":
            # After an epoch's last step. With the interval "epoch", a resumed run would miss two updates.
            config |= {"monitor": self.monitor, "frequency": trainer.num_training_batches, "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": config}
