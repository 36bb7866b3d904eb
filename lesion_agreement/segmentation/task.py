"""Segmentation as a task of the shared run."""

from collections.abc import Sequence

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.targets import Targets
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.segmentation.datamodule import TrainingBatches, ValidationBatches
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import Segmenter, build_network, load_network
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.segmentation.testing import score_test_set
from lesion_agreement.training.datamodule import Batches
from lesion_agreement.training.device import Device
from lesion_agreement.training.steps import steps_per_pass
from lesion_agreement.training.task import Scored, Task


class Segmentation(Task[TrainSettings]):
    def build_network(self) -> Segmenter:
        return build_network(self.settings.model, self.settings.data.size)

    def fill_cache(self) -> None:
        Targets(self.plan.data.pool, self.settings.target, self.settings.conditioning)
        for test in self.plan.data.test_sets.values():
            for conditioning in self.settings.test_conditionings:
                test.dataset.conditioned(conditioning)

    def batches(self, training: Dataset, validation: Dataset, seed: int) -> Batches:
        conditioning, batch_size = self.settings.conditioning, self.settings.data.batch_size
        labels = self.settings.model_dump(include={"target", "weighting"})
        steps = TrainingBatches(
            training, conditioning, self.settings.augmentation, batch_size, seed, **labels
        )
        checks = ValidationBatches(validation, conditioning, batch_size)
        return Batches(steps, checks, steps_per_pass(steps.n_samples, batch_size))

    def module(self, total_steps: int) -> SegmentationModule:
        optimizer = self.settings.applied_optimizer()
        return SegmentationModule(self.build_network(), self.settings.loss, optimizer, total_steps)

    def score(
        self, name: str, data: Dataset, conditionings: Sequence[Conditioning], device: Device
    ) -> Scored:
        network = load_network(self.plan.folder.best_checkpoint).to(device.type)
        return score_test_set(network, name, data, conditionings, self.plan.folder)


TASK = Segmentation
