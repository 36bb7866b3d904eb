"""What `fit` needs of a task's LightningModule."""

from collections import defaultdict
from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from lesion_agreement.training.optimizers import configure_optimizer
from lesion_agreement.training.settings import OptimizerSettings


class TaskModule(LightningModule):
    """Keeps an epoch's figures on the device, so that no step waits for the host."""

    monitor: ClassVar[str]  # the figure whose highest value picks the checkpoint

    def __init__(self, network: nn.Module, optimizer: OptimizerSettings, total_steps: int) -> None:
        super().__init__()
        self.network = network
        self.optimizer_settings = optimizer
        self.total_steps = total_steps
        self._values: dict[str, list[Tensor]] = defaultdict(list)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return configure_optimizer(self.network, self.optimizer_settings, self.total_steps)

    def track(self, name: str, values: Tensor) -> None:
        """Add one value, or one for each image, to the epoch's mean of `name`."""
        self._values[name].append(values.detach().reshape(-1))

    def take_epoch_means(self) -> dict[str, float]:
        means = {name: torch.cat(values).mean().item() for name, values in self._values.items()}
        self._values.clear()
        return means

    def description(self) -> dict[str, Any]:
        """Plain values from which the network can be built again."""
        raise NotImplementedError
