"""The base of every task's LightningModule."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.core.optimizer import LightningOptimizer
from torch import Tensor, nn
from torch.optim import Optimizer

from lesion_agreement.training.graphs import Batch, GraphedStep
from lesion_agreement.training.optimizers import make_optimizer, rate_factor, set_rates
from lesion_agreement.training.settings import OptimizerSettings

__all__ = ["Batch", "TaskModule"]


class TaskModule(LightningModule):
    """Keeps an epoch's figures on the device, so that no step waits for the host.

    `best.ckpt` stores `network`. `last.ckpt` stores the whole module and every optimiser.
    """

    monitor: str | None = None  # the figure that picks the checkpoint; None keeps the last epoch
    lower_is_better = False

    def __init__(self, network: nn.Module, optimizer: OptimizerSettings, total_steps: int) -> None:
        super().__init__()
        self.automatic_optimization = False  # a whole step can then be one CUDA graph
        self.network = network
        self.optimizer_settings = optimizer
        self.total_steps = total_steps
        self.use_graph = False
        self.history: list[dict[str, float]] = []  # the rows of metrics.csv
        self._values: dict[str, list[Tensor]] = defaultdict(list)

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        """One step: call `descend`, and return the figures to average over the epoch.

        A CUDA graph records its kernels once and replays them, so it must not wait for the device's
        values or branch on the step.
        """
        raise NotImplementedError

    def description(self) -> dict[str, Any]:
        """Plain values from which the network can be built again, `task` among them."""
        raise NotImplementedError

    def learners(self) -> list[nn.Module]:
        """The parts that each have an optimiser."""
        return [self.network]

    def descend(self, loss: Tensor, learner: int = 0) -> None:
        """A step of one optimiser. The other learners get no gradient."""
        optimizer = self._optimizers[learner]
        optimizer.zero_grad()
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss, inputs=self._weights[learner])
            optimizer.step()

    def track(self, name: str, values: Tensor) -> None:
        """Add one value, or one for each image, to the epoch's mean of `name`."""
        self._values[name].append(values.detach().float().reshape(-1).clone())

    def take_epoch_means(self) -> dict[str, float]:
        """The epoch's figures. Extend it for one that is no mean."""
        means = {name: torch.cat(values).mean().item() for name, values in self._values.items()}
        self._values.clear()
        return means

    def merit(self, score: float) -> float:
        """Higher is better."""
        return -score if self.lower_is_better else score

    def rate(self, batch_index: int) -> float:
        """The share of `optimizer.lr` at a step of the current epoch."""
        steps_per_epoch = int(self.trainer.num_training_batches)
        merits = (self.merit(epoch[self.monitor]) for epoch in self.history if self.monitor)
        step = len(self.history) * steps_per_epoch + batch_index
        return rate_factor(self.optimizer_settings.schedule, step, self.total_steps, merits)

    def configure_optimizers(self) -> list[Optimizer]:
        return [make_optimizer(learner, self.optimizer_settings) for learner in self.learners()]

    def on_train_start(self) -> None:
        self._optimizers: list[LightningOptimizer] = self.trainer.strategy._lightning_optimizers
        self._weights = [[w for w in part.parameters() if w.requires_grad] for part in self.learners()]
        self._step: Callable[[Batch], dict[str, Tensor]] = self.learn
        for optimizer in self.trainer.optimizers:
            for group in optimizer.param_groups:  # as restored, they may be another device's
                group["lr"] = torch.zeros((), device=self.device) if self.use_graph else 0.0
                group["capturable"] = False
        if self.use_graph:
            self._step = GraphedStep(self.learn, self.trainer.optimizers)

    def training_step(self, batch: Batch, batch_index: int) -> None:
        rate = self.rate(batch_index)
        for optimizer in self.trainer.optimizers:
            set_rates(optimizer, self.optimizer_settings, rate)
        for name, values in self._step(batch).items():
            self.track(name, values)
