"""Segmentation as a task of the shared run."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch.nn import Module

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.test_sets import warn_of_reviewed_drafts
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.own_parts import modules_of, source_digest
from lesion_agreement.scoring.counting import count_test_set
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.losses import build_loss
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import Segmenter, build_network, load_network
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.segmentation.styles import COMMON, mask_styles
from lesion_agreement.segmentation.targets import Targets
from lesion_agreement.segmentation.testing import calibration_table, save_examples, scored_predictions
from lesion_agreement.training.task import Scored, Task


class Segmentation(Task[TrainSettings]):
    def build_network(self) -> Segmenter:
        share = np.clip(self.plan.part("train").masks["area"].mean(), 1e-4, 0.5)
        prior = round(float(np.log(share / (1 - share))), 2)  # small lesions otherwise take long to be found
        heads = {"styles": sorted(set(self._styles) - {COMMON}), "presence": self.settings.model.presence}
        return build_network(self.settings.model, self.settings.data.size, prior=prior, **heads)

    @cached_property
    def _styles(self) -> pd.Series:
        """Of the training masks."""
        column = self.settings.model.styles
        return pd.Series() if column == "none" else mask_styles(self.plan.part("train"), column)

    @cached_property
    def _annotator_names(self) -> list[str]:
        """Of the training masks, in the order of the numbers that a loss gets. "" stands for the unknown."""
        return sorted(set(self.plan.part("train").masks["annotator"]))

    def try_parts(self) -> None:
        super().try_parts()
        build_loss(self.settings.loss, self._annotator_names)
        if not self.settings.model.is_probe:  # the augmentation may be the user's
            training = self.plan.part("train")
            self.datamodule(training, training, batch_size=16).batch_at(0)

    def fill_cache(self) -> None:
        Targets(self.plan.data.pool, self.settings.target, self.settings.conditioning)
        for test in self.plan.data.test_sets.values():
            for conditioning in self.settings.test_conditionings:
                test.dataset.conditioned(conditioning)

    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> SegmentationDataModule:
        keys = self.settings.model_dump(include={"augmentation", "conditioning", "target", "weighting"})
        if self.settings.selection.equal_steps:
            keys["epoch_images"] = self.plan.data.n_whole
        keys["styles"] = [self.network.styles.index(style) for style in self._styles]
        keys["outlines"] = self.settings.model.outlines
        if self.settings.loss.inputs != ["target"]:
            keys["annotators"] = training.masks["annotator"].map(self._annotator_names.index).tolist()
        return SegmentationDataModule(training, validation, **keys, **shared)

    def module(self, datamodule: SegmentationDataModule) -> SegmentationModule:
        settings, loss = self.settings, build_loss(self.settings.loss, self._annotator_names)
        assert settings.validation != "auto", "the plan has decided it"
        choices = settings.applied_optimizer(), settings.validation, settings.loss.inputs
        return SegmentationModule(self.network, loss, *choices)

    def facts(self, module: SegmentationModule) -> dict[str, Any]:
        own = self.settings.model.own
        facts: dict[str, Any] = {"source_digest": source_digest(own)} if own else {}
        # What a loss has learnt may be a result, as of each annotator.
        parameters = module.loss.named_parameters() if isinstance(module.loss, Module) else ()
        if learnt := {key: each.tolist() for key, each in parameters if each.requires_grad}:
            facts["loss"] = learnt | {"annotator_names": self._annotator_names}
        return facts

    @cached_property
    def best(self) -> Segmenter:
        network = load_network(self.plan.folder.best_checkpoint, modules_of(self.settings.model.own))
        return network.to(self.device)

    def calibration(self) -> pd.DataFrame:
        return calibration_table(self.best, *self.calibration_images())

    def score(self, name: str, data: Dataset, conditionings: Sequence[Conditioning]) -> Scored:
        predictions = scored_predictions(self.best, data)
        counts, pairs, sketches = count_test_set(predictions, name, data, conditionings)
        means = image_scores(counts).groupby("test_conditioning", sort=False)[["jaccard", "ged"]].mean()
        shown = ", ".join(f"{conditioning} {mean:.4f}" for conditioning, mean in means["jaccard"].items())
        shown += f"; squared GED {means['ged'].iloc[0]:.4f}" if self.best.n_outlines else ""
        shown += f"; in the style {self.best.style}" if len(self.best.styles) > 1 else ""
        warn_of_reviewed_drafts(data.masks["origin"], f"the test set {name}")
        examples = save_examples(name, data, counts, sketches, self.plan.folder)
        return Scored({"counts": counts, "pairs": pairs}, f"Jaccard {shown}", examples)
