"""The LightningModule of synthesis: a generator and its discriminators, each with an optimiser."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import l1_loss

from lesion_agreement.synthesis.losses import VggLoss, feature_matching, least_squares
from lesion_agreement.synthesis.networks import Discriminators, Generator, input_planes, to_signed
from lesion_agreement.synthesis.settings import TrainSettings
from lesion_agreement.training.module import Batch, TaskModule

_GENERATOR, _DISCRIMINATORS = range(2)


class SynthesisModule(TaskModule):
    """It has no monitor: to choose an epoch on validation images would be to see them."""

    network: Generator

    def __init__(
        self,
        generator: Generator,
        settings: TrainSettings,
        total_steps: int,
        facts: dict[str, Any],
        after_epoch: Callable[[Generator, int], None],
    ) -> None:
        """`facts` are stored with the weights. `after_epoch` gets the number of epochs done."""
        super().__init__(generator, settings.optimizer, total_steps)
        self.discriminators = Discriminators(settings.model.width, generator.n_classes)
        self.vgg = VggLoss(settings.model.pretrained) if settings.loss.vgg_weight else None
        self.loss, self.facts, self.after_epoch = settings.loss, facts, after_epoch

    def learners(self) -> list[nn.Module]:
        return [self.network, self.discriminators]

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        planes = input_planes(batch, self.network.n_classes)
        real, fake = to_signed(batch["image"]), self.network(planes)
        on_real, on_fake = self.discriminators(planes, real), self.discriminators(planes, fake)

        adversarial = least_squares(on_fake, 1)
        terms = {"matching": feature_matching(on_fake, on_real), "pixel": l1_loss(fake, real)}
        if self.vgg:
            terms["vgg"] = self.vgg(fake, real)
        loss = adversarial + sum(getattr(self.loss, f"{name}_weight") * term for name, term in terms.items())
        self.descend(loss, _GENERATOR)

        on_fake = self.discriminators(planes, fake.detach())
        discriminator_loss = (least_squares(on_real, 1) + least_squares(on_fake, 0)) / 2
        self.descend(discriminator_loss, _DISCRIMINATORS)
        return {
            "train_loss": loss,
            "adversarial": adversarial,
            **terms,
            "discriminator_loss": discriminator_loss,
        }

    def on_train_epoch_end(self) -> None:
        self.after_epoch(self.network, self.current_epoch + 1)

    def description(self) -> dict[str, Any]:
        return {"task": "synthesis", "network": self.network.description, **self.facts}
