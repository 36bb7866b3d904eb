"""The LightningModule of diagnosis."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from lesion_agreement.diagnosis.datamodule import Balancing
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.settings import Monitor
from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.scoring.diagnosis import aucs, balanced_accuracy, mean_over_classes
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.module import ADAMW, TaskModule


class DiagnosisModule(TaskModule):
    network: Classifier
    class_weights: Tensor
    offsets: Tensor

    def __init__(
        self,
        network: Classifier,
        balancing: Balancing,
        optimizer: OptimizerSettings = ADAMW,
        label_smoothing: float = 0.0,
        monitor: Monitor | None = "val_loss",
    ) -> None:
        super().__init__(network, optimizer)
        self.monitor, self.mode = monitor, "min" if monitor == "val_loss" else "max"
        self.label_smoothing = label_smoothing
        self.validation_weights = balancing.validation_weights
        self.register_buffer("class_weights", torch.from_numpy(balancing.weights).float())
        self.register_buffer("offsets", torch.from_numpy(balancing.offsets).float())
        network.favour.copy_(torch.from_numpy(balancing.favour))
        self._validated: list[tuple[Tensor, Tensor]] = []

    def training_step(self, batch: Batch) -> Tensor:
        logits = self(batch["image"], batch.get("features")) + self.offsets
        weights = self.class_weights[batch["label"]]
        # Decisions multiply a class's share by its rarity, so the smoothed share is divided by as much.
        certain = one_hot(batch["label"], len(self.offsets)).float()
        targets = certain.lerp((self.offsets - self.network.favour).softmax(0), self.label_smoothing)
        losses = cross_entropy(logits, targets, reduction="none")
        loss = (weights * losses).sum() / weights.sum()
        self.log_means(batch, train_loss=loss)
        return loss

    def validation_step(self, batch: Batch) -> None:
        self._validated.append((self(batch["image"], batch.get("features")).log_softmax(1), batch["label"]))

    def on_validation_epoch_end(self) -> None:
        """Over all validation images at once: a batch's figures would depend on which classes it holds."""
        logs, labels = (torch.cat(parts).cpu().numpy() for parts in zip(*self._validated, strict=True))
        self._validated.clear()
        losses = -logs[np.arange(len(labels)), labels]
        figures = {
            "val_loss": np.average(losses, weights=self.validation_weights[labels]),
            "val_balanced_accuracy": balanced_accuracy(labels, logs),
        }
        if len(set(labels)) > 1:
            figures["val_mean_auc"] = mean_over_classes(aucs(labels, logs))
        self.log_dict({name: float(value) for name, value in figures.items()})
