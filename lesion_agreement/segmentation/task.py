"""Segmentation as a task of the shared run."""

from collections.abc import Sequence
from typing import Any

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.targets import Targets
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.folder import EQUAL_STEPS
from lesion_agreement.runs.own_parts import modules_of, source_digest
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.losses import build_loss
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import Segmenter, build_network, load_network
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.segmentation.testing import score_test_set
from lesion_agreement.training.device import Device
from lesion_agreement.training.task import Scored, Task


class Segmentation(Task[TrainSettings]):
    def build_network(self) -> Segmenter:
        return build_network(self.settings.model, self.settings.data.size)

    def try_parts(self) -> None:
        super().try_parts()
        build_loss(self.settings.loss)
        if not self.settings.model.is_probe:  # the augmentation may be the user's
            training = self.plan.part("train")
            self.datamodule(training, training, batch_size=16).training[0]

    def fill_cache(self) -> None:
        Targets(self.plan.data.pool, self.settings.target, self.settings.conditioning)
        for test in self.plan.data.test_sets.values():
            for conditioning in self.settings.test_conditionings:
                test.dataset.conditioned(conditioning)

    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> SegmentationDataModule:
        keys = self.settings.model_dump(include={"augmentation", "conditioning", "target", "weighting"})
        if EQUAL_STEPS in self.plan.new_record.settings:
            keys["epoch_images"] = self.plan.data.n_whole
        return SegmentationDataModule(training, validation, **keys, **shared)

    def module(self, datamodule: SegmentationDataModule) -> SegmentationModule:
        loss, optimizer = build_loss(self.settings.loss), self.settings.applied_optimizer()
        by_mean = self.plan.new_record.settings.get("validation") == "mean"
        return SegmentationModule(self.network, loss, optimizer, "mean" if by_mean else "closest")

    def facts(self, module: SegmentationModule) -> dict[str, Any]:
        return {"source_digest": source_digest(own)} if (own := self.settings.model.own) else {}

    def score(
        self, name: str, data: Dataset, conditionings: Sequence[Conditioning], device: Device
    ) -> Scored:
        network = load_network(self.plan.folder.best_checkpoint, modules_of(self.settings.model.own))
        return score_test_set(network.to(device.type), name, data, conditionings, self.plan.folder)
