"""Synthesis as a task of the shared run."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LambdaCallback

from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.masks import known_attributes
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.seen import Seen, seen_behind_masks
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.synthesis.datamodule import SynthesisDataModule
from lesion_agreement.synthesis.distance import FeatureNetwork, Features, kernel_distance
from lesion_agreement.synthesis.drawing import draw, write_sheet
from lesion_agreement.synthesis.losses import VggLoss
from lesion_agreement.synthesis.maps import Canvases, MapFormat
from lesion_agreement.synthesis.module import SynthesisModule
from lesion_agreement.synthesis.networks import Generator
from lesion_agreement.synthesis.settings import TrainSettings
from lesion_agreement.training.checkpoints import as_tensor
from lesion_agreement.training.encoders import checked_network
from lesion_agreement.training.layers import seeded
from lesion_agreement.training.task import Scored, Task

_INHERITED_KEYS = {"size", "mask_size", "split_seed", "fold", "val_fraction", "test_fraction", "overlap"}
_FEATURE_SIZE = 224  # at most: the size that such networks were trained at


class Synthesis(Task[TrainSettings]):
    make_network = Generator

    @cached_property
    def form(self) -> MapFormat:
        training, data = self.plan.part("train"), self.settings.data
        diagnoses = set(training.images["label"])
        return MapFormat(
            width=data.size,
            height=self.settings.height,
            superpixels=data.superpixels,
            attributes=tuple(np.array(ATTRIBUTES)[known_attributes(training).any(axis=0)].tolist()),
            classes=tuple(sorted(diagnoses)) if self.settings.model.use_class and len(diagnoses) > 1 else (),
        )

    def build_network(self) -> Generator:
        """Give the same weights at every call."""
        model, n_classes = self.settings.model, len(self.form.classes)
        with seeded(self.plan.stream_seed() + 1):  # apart from the discriminators'
            return Generator(model.width, model.downsamplings, model.blocks, model.upsampling, n_classes)

    def try_parts(self) -> None:
        """Also fetch the weights of the two networks that judge the generator."""
        if self.settings.loss.vgg_weight:
            VggLoss(self.settings.model.pretrained)
        self._feature_network()
        super().try_parts()

    def fill_cache(self) -> None:
        for dataset in (self.plan.data.pool, *(test.dataset for test in self.plan.data.test_sets.values())):
            self._canvases(dataset)

    def seen(self) -> Seen:
        """Validation images are only drawn, and have no say."""
        return Seen.of(self.plan.part("train")) | self.plan.data.inherited

    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> SynthesisDataModule:
        return SynthesisDataModule(self._canvases(training), **shared)

    def module(self, datamodule: SynthesisDataModule) -> SynthesisModule:
        settings = self.settings
        return SynthesisModule(self.network, settings.loss, settings.optimizer, settings.model.pretrained)

    def callbacks(self) -> list[Callback]:
        samples, sheet = self._canvases(self.plan.part("validation")), self.plan.folder.path / "samples.jpg"
        show = LambdaCallback(on_train_epoch_end=lambda *_: write_sheet(self.network, samples, sheet))
        return [show, *super().callbacks()]

    def facts(self, module: SynthesisModule) -> dict[str, Any]:
        keys = self.settings.data.model_dump(include=_INHERITED_KEYS)
        facts = {"form": self.form.model_dump(), "data": keys, "held_out": self.plan.new_record.held_out}
        return facts | {"mask_models": as_tensor(seen_behind_masks(self.plan.part("train")))}

    def score(self, name: str, data: Dataset, conditionings: Sequence[Conditioning]) -> Scored:
        network, size = self._feature_network().to(self.device), min(_FEATURE_SIZE, self.form.width)
        canvases, training = self._canvases(data), self._canvases(self.plan.part("train"))
        count = len(canvases)

        def drawn_by(generator: Generator) -> Features:
            return network.features(draw(generator.to(self.device), canvases, range(count)), size)

        real = network.features(map(canvases.picture, range(count)), size)
        others = np.random.default_rng(0).permutation(len(training))[:count].tolist()
        compared = {
            "distance": drawn_by(self.best),
            "untrained_distance": drawn_by(self.build_network()),
            "real_distance": network.features(map(training.picture, others), size),
        }
        distances = {column: kernel_distance(features, real) for column, features in compared.items()}
        headline = "distance {:.4f}; untrained {:.4f}; real images {:.4f}".format(*distances.values())
        table = pd.DataFrame([{"test_set": name, "n_images": count, **distances}])
        return Scored({"distances": table}, headline)

    def _canvases(self, dataset: Dataset) -> Canvases:
        return Canvases(dataset, self.form)

    def _feature_network(self) -> FeatureNetwork:
        model, size = self.settings.model, min(_FEATURE_SIZE, self.settings.data.size)
        return checked_network(model, size, lambda pretrained: FeatureNetwork(model.encoder, pretrained))
