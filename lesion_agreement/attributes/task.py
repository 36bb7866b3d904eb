"""Attribute detection as a task of the shared run."""

import logging
from collections.abc import Sequence

import pandas as pd
import torch

from lesion_agreement.attributes.datamodule import ImageBatches, PatchBatches, Scenes, Truth, tiled_images
from lesion_agreement.attributes.decisions import count_pixels
from lesion_agreement.attributes.inference import Detector
from lesion_agreement.attributes.module import AttributeModule
from lesion_agreement.attributes.networks import SuperpixelNetwork, make_network
from lesion_agreement.attributes.settings import TrainSettings
from lesion_agreement.attributes.tiles import TiledImage
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import superpixel_sources
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.errors import UserError
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.scoring.attributes import COUNTS, pooled_jaccard
from lesion_agreement.training.datamodule import Batches
from lesion_agreement.training.device import Device
from lesion_agreement.training.encoders import checked_network
from lesion_agreement.training.prediction import for_each_image, report_unreadable
from lesion_agreement.training.task import Scored, Task

log = logging.getLogger(__name__)


class AttributeDetection(Task[TrainSettings]):
    def build_network(self) -> SuperpixelNetwork:
        model = self.settings.model
        size = model.patch_size or self.settings.data.size
        return checked_network(
            model, size, lambda pretrained: make_network(model.name, model.encoder, size, pretrained)
        )

    def fill_cache(self) -> None:
        Scenes(self.plan.data.pool, self.settings)
        for test in self.plan.data.test_sets.values():
            Truth(test.dataset, self.settings)
        if self.settings.model.patch_size:
            list(on_all_cores(TiledImage.file, tiled_images(self.plan.part("train")), "Cutting tiles"))

    def batches(self, training: Dataset, validation: Dataset, seed: int) -> Batches:
        settings, side = self.settings, self.settings.model.patch_size
        steps = (
            PatchBatches(training, settings, seed, side) if side else ImageBatches(training, settings, seed)
        )
        self._learnable, self._validation = steps.truth.learnable(), Scenes(validation, settings)
        if not self._learnable.any():
            raise UserError(
                f"No attribute mask of the {len(training.images)} training images covers half of a "
                "superpixel, so there is nothing to learn. Add images, or raise data.superpixels."
            )
        if unseen := [name for name, seen in zip(ATTRIBUTES, self._learnable, strict=True) if not seen]:
            log.warning("  No training image shows %s, so these are never predicted.", ", ".join(unseen))
        return Batches(steps, self._validation, steps.steps_per_pass)

    def module(self, total_steps: int) -> AttributeModule:
        network = self.build_network()
        network.learnt.copy_(torch.from_numpy(self._learnable))
        return AttributeModule(network, self.settings, self._validation.truth, total_steps)

    def score(
        self, name: str, data: Dataset, conditionings: Sequence[Conditioning], device: Device
    ) -> Scored:
        """As `predict` would, from the image files."""
        torch.backends.cudnn.benchmark = False  # as in `predict`; every thread would tune its own kernels
        detector = Detector([self.plan.folder.best_checkpoint], device.type)
        truth, sources = Truth(data, self.settings), superpixel_sources(data, detector.superpixels)
        rows = {image_id: row for row, image_id in enumerate(data.images["image_id"])}

        def count(image_id: str) -> pd.DataFrame:
            row = rows[image_id]
            chosen = detector(sources[row].image, sources[row].load(data.mask_cache.cache_dir))
            counts = count_pixels(chosen, truth.tallies[row], truth.known[row])
            return counts.assign(test_set=name, image_id=image_id, group=data.images["group"].iloc[row])

        tables, failures = for_each_image(count, dict(zip(rows, data.images["path"], strict=True)))
        report_unreadable(failures, len(rows))
        counts = pd.concat(tables)[["test_set", "image_id", "group", "attribute", *COUNTS]]
        return Scored({"counts": counts}, f"pooled Jaccard {pooled_jaccard(counts):.4f}")


TASK = AttributeDetection
