"""Attribute detection as a task of the shared run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.attributes.datamodule import AttributeDataModule, Scenes, Truth, tiled_images
from lesion_agreement.attributes.decisions import count_pixels
from lesion_agreement.attributes.module import AttributeModule
from lesion_agreement.attributes.networks import SuperpixelNetwork, make_network
from lesion_agreement.attributes.prediction import AttributePredictor
from lesion_agreement.attributes.settings import TrainSettings
from lesion_agreement.attributes.tiles import TiledImage
from lesion_agreement.data.attributes.masks import superpixel_sources
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.inference.predictor import Predictor, side_by_side
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.overlap import jaccard
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import squashed
from lesion_agreement.scoring.attributes import COUNTS, pooled_jaccard
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.training.calibration import least_confidence
from lesion_agreement.training.encoders import checked_network
from lesion_agreement.training.probes.features import Features
from lesion_agreement.training.task import Scored, Task


class AttributeDetection(Task[TrainSettings]):
    make_network = make_network

    def build_network(self) -> SuperpixelNetwork:
        model = self.settings.model
        size = model.patch_size or self.settings.data.size
        make = partial(make_network, model.name, model.encoder, size, max_stride=model.max_stride)
        return checked_network(model, size, make)

    def fill_cache(self) -> None:
        Scenes(Truth(self.plan.data.pool, self.settings.data.superpixels), self.settings.model.patch_size)
        for test in self.plan.data.test_sets.values():
            Truth(test.dataset, self.settings.data.superpixels)
        if self.settings.model.patch_size:
            list(on_all_cores(TiledImage.file, tiled_images(self.plan.part("train")), "Cutting tiles"))

    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> AttributeDataModule:
        keys = self.settings.data.model_dump(include={"superpixels"})
        keys |= {"patch_size": self.settings.model.patch_size, "augmentation": self.settings.augmentation}
        return AttributeDataModule(training, validation, **keys, **shared)

    def module(self, datamodule: AttributeDataModule) -> AttributeModule:
        settings = self.settings
        choices = settings.applied_optimizer(), settings.min_superpixels, settings.loss, settings.thresholds
        return AttributeModule(self.network, datamodule, *choices)

    def facts(self, module: AttributeModule) -> dict[str, Any]:
        keys = {"superpixels": self.settings.data.superpixels, "replicas": self.settings.replicas}
        return keys | {"min_superpixels": module.min_superpixels, "thresholds": module.thresholds}

    def calibration(self) -> pd.DataFrame:
        data, _ = self.calibration_images()
        if not len(data.images):
            return pd.DataFrame(columns=["image_id", "confidence", "jaccard"])
        sums = self._counts(data).groupby(["image_id", "confidence"], as_index=False)[COUNTS].sum()
        return sums.drop(columns=COUNTS).assign(jaccard=jaccard(sums["tp"], sums["fp"], sums["fn"]))

    def least_confidence(self, calibration: pd.DataFrame) -> float:
        """Few attribute masks reach the challenge's threshold, so the better half counts as good."""
        good = min(CHALLENGE_THRESHOLD, calibration["jaccard"].median())
        return least_confidence(calibration["confidence"], calibration["jaccard"] >= good)

    def views(self, data: Dataset, rows: Sequence[int]) -> list[NDArray[np.uint8]]:
        """A network of patches judges the familiarity of a whole image as if it were one."""
        return [squashed(Image.fromarray(each), self.best.size) for each in super().views(data, rows)]

    def score(self, name: str, data: Dataset, conditionings: Sequence[Conditioning]) -> Scored:
        columns = ["test_set", "image_id", "group", "attribute", *COUNTS]
        counts = self._counts(data).assign(test_set=name)[columns]
        return Scored({"counts": counts}, f"pooled Jaccard {pooled_jaccard(counts):.4f}")

    def _counts(self, data: Dataset) -> pd.DataFrame:
        """As `predict` would: from the image files, or from a probe's features of them."""
        best = (self.plan.folder.best_checkpoint,)
        keys = PredictSettings(checkpoint=best, accelerator=self.settings.trainer.accelerator)
        detector = AttributePredictor(best, keys)
        truth, sources = Truth(data, detector.superpixels), superpixel_sources(data, detector.superpixels)
        scenes, [network] = None, detector.networks
        if network.is_probe and not self.settings.replicas:
            scenes = Scenes(truth, None, Features(network.probe.encoder, data))

        def count(row: int) -> pd.DataFrame:
            if scenes:
                scene = scenes[row]
            else:
                pixels = Predictor.read(detector, sources[row].image).pixels  # without a search for its map
                scene = network.read(pixels, sources[row].load(data.cache_dir))
            [(chosen, confidence)] = detector.decide([[scene]])
            counts = count_pixels(chosen, truth.tallies[row], truth.known[row])
            return counts.assign(**data.images[["image_id", "group"]].iloc[row], confidence=confidence)

        return pd.concat(side_by_side(count, range(len(data.images))))
