"""The LightningModule of synthesis: a generator and its discriminators, each with an optimiser."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from lesion_agreement.runs.trainer_settings import OptimizerSettings
from lesion_agreement.synthesis.losses import VggLoss, feature_matching, least_squares
from lesion_agreement.synthesis.networks import Discriminators, Generator, input_planes, to_signed
from lesion_agreement.synthesis.settings import LossSettings
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.module import TaskModule

_LOSS = LossSettings(matching_weight=10, vgg_weight=10, pixel_weight=10)
_ADAM = OptimizerSettings(name="adam", lr=2e-4, momentum=0.5, weight_decay=0, schedule="linear")


class SynthesisModule(TaskModule):
    """It has no monitor: to choose an epoch on validation images would be to see them."""

    network: Generator

    def __init__(
        self,
        generator: Generator,
        loss: LossSettings = _LOSS,
        optimizer: OptimizerSettings = _ADAM,
        pretrained_vgg: bool = True,
    ) -> None:
        super().__init__(generator, optimizer)
        self.automatic_optimization, self.loss = False, loss
        self.discriminators = Discriminators(generator.description["width"], generator.n_classes)
        self.vgg = VggLoss(pretrained_vgg) if loss.vgg_weight else None

    def configure_optimizers(self) -> Any:
        return [self.optimization(self.network), self.optimization(self.discriminators)]

    def training_step(self, batch: Batch) -> None:
        planes = input_planes(batch, self.network.n_classes)
        real, fake = to_signed(batch["image"]), self(planes)
        on_real, on_fake = self.discriminators(planes, real), self.discriminators(planes, fake)

        adversarial = least_squares(on_fake, 1)
        terms = {"matching": feature_matching(on_fake, on_real), "pixel": l1_loss(fake, real)}
        if self.vgg:
            terms["vgg"] = self.vgg(fake, real)
        loss = adversarial + sum(getattr(self.loss, f"{name}_weight") * term for name, term in terms.items())
        self.log_means(batch, train_loss=loss, adversarial=adversarial, **terms)
        self._optimize(loss, self.network, 0)

        on_fake = self.discriminators(planes, fake.detach())
        loss = (least_squares(on_real, 1) + least_squares(on_fake, 0)) / 2
        self.log_means(batch, discriminator_loss=loss)
        self._optimize(loss, self.discriminators, 1)

    def _optimize(self, loss: Tensor, part: nn.Module, number: int) -> None:
        """A step of one part's optimiser and scheduler. The other part gets no gradient."""
        optimizer, scheduler = self.optimizers()[number], self.lr_schedulers()[number]  # type: ignore[index]
        optimizer.zero_grad()
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss, inputs=list(part.parameters()))
            optimizer.step()
        scheduler.step()
