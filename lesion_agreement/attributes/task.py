"""Attribute detection as a task of the shared run."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lesion_agreement.attributes.datamodule import AttributeDataModule, Scenes, Truth, tiled_images
from lesion_agreement.attributes.decisions import count_pixels
from lesion_agreement.attributes.module import AttributeModule
from lesion_agreement.attributes.networks import SuperpixelNetwork, make_network
from lesion_agreement.attributes.prediction import AttributePredictor
from lesion_agreement.attributes.settings import TrainSettings
from lesion_agreement.attributes.tiles import TiledImage
from lesion_agreement.data.attributes.masks import superpixel_sources
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.inference.predictor import for_each_image, report_unreadable
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.scoring.attributes import COUNTS, pooled_jaccard
from lesion_agreement.training.device import Device
from lesion_agreement.training.encoders import checked_network
from lesion_agreement.training.probes.features import Features
from lesion_agreement.training.task import Scored, Task


class AttributeDetection(Task[TrainSettings]):
    def build_network(self) -> SuperpixelNetwork:
        model = self.settings.model
        size = model.patch_size or self.settings.data.size
        return checked_network(
            model,
            size,
            lambda pretrained: make_network(model.name, model.encoder, size, pretrained, model.max_stride),
        )

    def fill_cache(self) -> None:
        Scenes(self._truth(self.plan.data.pool), self.settings.model.patch_size)
        for test in self.plan.data.test_sets.values():
            self._truth(test.dataset)
        if self.settings.model.patch_size:
            list(on_all_cores(TiledImage.file, tiled_images(self.plan.part("train")), "Cutting tiles"))

    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> AttributeDataModule:
        keys = self.settings.data.model_dump(include={"superpixels", "mask_orientation"})
        keys |= {"patch_size": self.settings.model.patch_size, "augmentation": self.settings.augmentation}
        return AttributeDataModule(training, validation, **keys, **shared)

    def module(self, datamodule: AttributeDataModule) -> AttributeModule:
        settings = self.settings
        choices = settings.applied_optimizer(), settings.min_superpixels, settings.loss, settings.thresholds
        return AttributeModule(self.network, datamodule, *choices)

    def facts(self, module: AttributeModule) -> dict[str, Any]:
        keys = {"superpixels": self.settings.data.superpixels, "replicas": self.settings.replicas}
        return keys | {"min_superpixels": module.min_superpixels, "thresholds": module.thresholds}

    def score(
        self, name: str, data: Dataset, conditionings: Sequence[Conditioning], device: Device
    ) -> Scored:
        """As `predict` would: from the image files, or from a probe's features of them."""
        best = (self.plan.folder.best_checkpoint,)
        detector = AttributePredictor(
            best, PredictSettings(checkpoint=best, accelerator=self.settings.trainer.accelerator)
        )
        truth, sources = self._truth(data), superpixel_sources(data, detector.superpixels)
        rows = {image_id: row for row, image_id in enumerate(data.images["image_id"])}
        scenes, [network] = None, detector.networks
        if network.is_probe and not self.settings.replicas:
            scenes = Scenes(truth, None, Features(network.probe.encoder, data))

        def count(image_id: str) -> pd.DataFrame:
            row = rows[image_id]
            if scenes:
                chosen = detector.decide([scenes[row]])
            else:
                chosen = detector.choose(sources[row].image, sources[row].load(data.cache_dir))
            counts = count_pixels(chosen, truth.tallies[row], truth.known[row])
            return counts.assign(test_set=name, image_id=image_id, group=data.images["group"].iloc[row])

        tables, failures = for_each_image(count, dict(zip(rows, data.images["path"], strict=True)))
        report_unreadable(failures, len(rows))
        counts = pd.concat(tables)[["test_set", "image_id", "group", "attribute", *COUNTS]]
        return Scored({"counts": counts}, f"pooled Jaccard {pooled_jaccard(counts):.4f}")

    def _truth(self, data: Dataset) -> Truth:
        return Truth(data, self.settings.data.superpixels, self.settings.data.mask_orientation)
