"""Diagnosis as a task of the shared run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.test_sets import HOLDOUT, OUT_OF_FOLD
from lesion_agreement.diagnosis.datamodule import DiagnosisDataModule
from lesion_agreement.diagnosis.members import predictions_table
from lesion_agreement.diagnosis.module import DiagnosisModule
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.prediction import VIEWS_PER_BATCH, average_replicas
from lesion_agreement.diagnosis.settings import Augmentation, TrainSettings
from lesion_agreement.diagnosis.views import Photographs
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.scoring.class_calibration import calibrated, fit_calibration
from lesion_agreement.scoring.diagnosis import Floats, balanced_accuracy, from_table, scored_rows
from lesion_agreement.training.calibration import least_confidence
from lesion_agreement.training.encoders import checked_network
from lesion_agreement.training.task import Scored, Task


class Diagnosis(Task[TrainSettings]):
    make_network = Classifier

    def build_network(self) -> Classifier:
        settings, model, size = self.settings, self.settings.model, self.settings.data.size
        # A probe's plain view is the whole image, as its features are.
        augmentation: Augmentation = "none" if model.is_probe else settings.augmentation
        make = partial(
            Classifier,
            *(model.encoder, size, self.plan.data.pool.classes, augmentation, settings.replicas.test),
            float32_only=settings.trainer.precision == "32-true",
            probe=model.name if model.is_probe else None,
        )
        return checked_network(model, size, make)

    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> DiagnosisDataModule:
        keys = self.settings.model_dump(include={"augmentation", "balance", "rare_boost"})
        return DiagnosisDataModule(training, validation, size=self.settings.data.size, **keys, **shared)

    def module(self, datamodule: DiagnosisDataModule) -> DiagnosisModule:
        settings = self.settings
        choices = settings.applied_optimizer(), settings.loss.label_smoothing, settings.applied_monitor()
        return DiagnosisModule(self.network, datamodule.balancing, *choices)

    def calibration(self) -> pd.DataFrame:
        """At the shares of the real training images. A class without any gets half an image's."""
        network, (data, _) = self.best, self.calibration_images()
        training, classes = self.plan.part("train"), pd.Index(network.classes)
        is_real = training.images["path"].isin(training.manifest["image"])
        counts = training.images["label"][is_real].value_counts().reindex(classes, fill_value=0).clip(0.5)
        shares = (counts / counts.sum()).to_numpy()
        lean = network.favour.cpu().numpy() + (np.log(shares) if self.settings.balance == "none" else 0)
        scores = np.empty((0, len(classes)))
        if len(data.images):
            scores = self._scores(data, self.settings.replicas.holdout)
            # An ensemble of runs is calibrated anew, on the images that validated them all.
            table = predictions_table("validation", data.images, scores, classes)
            self.plan.folder.write_table("validation", table)
        fitted = fit_calibration(classes.get_indexer(data.images["label"]), scores, shares, lean)
        return pd.DataFrame({"label": classes, "n_images": len(scores)}).join(fitted)

    def least_confidence(self, calibration: pd.DataFrame) -> float:
        if not calibration["n_images"].any():
            return np.inf
        labels, scores, _ = from_table(self.plan.folder.read_table("validation"))
        chosen, chances = scores.argmax(1), calibrated(scores[:, None], [calibration])
        return least_confidence(chances[np.arange(len(chosen)), chosen], chosen == labels)

    def views(self, data: Dataset, rows: Sequence[int]) -> list[NDArray[np.uint8]]:
        network, photographs = self.best, Photographs(data)
        return [network.views.replica(photographs[row], 0 if network.replicas else None) for row in rows]

    def score(self, name: str, data: Dataset, conditionings: Sequence[Conditioning]) -> Scored:
        counts = self.settings.replicas
        scores = self._scores(data, counts.holdout if name in (HOLDOUT, OUT_OF_FOLD) else counts.test)
        images = data.images.assign(group=self._groups(name))
        table = predictions_table(name, images, scores, self.best.classes)
        score = balanced_accuracy(*from_table(scored_rows(table))[:2])
        return Scored({"predictions": table}, f"balanced accuracy {score:.4f}")

    def _groups(self, name: str) -> list[str]:
        """Copies take the group, or else the id, of the first of them in any test set, the holdout first.

        An ensemble has only this column to keep a lesion from both fitting it and scoring it.
        """
        tests = {each: test.dataset for each, test in self.plan.data.test_sets.items()}
        images = pd.concat({each: data.images for each, data in tests.items()})
        cases = find_cases(list(tests.values()))
        names = images["group"].where(images["group"] != "", images["image_id"]).groupby(cases)
        return images["group"].where(names.transform("size") == 1, names.transform("first"))[name].tolist()

    def _scores(self, data: Dataset, replicas: int) -> Floats:
        """Give the softmax [n, k]. A probe has the features of its plain views in the cache."""
        if replicas or not self.best.is_probe:
            return average_replicas(self.best, Photographs(data).__getitem__, len(data.images), replicas)
        with torch.inference_mode():
            logits = [self.best(*inputs) for inputs in self.inputs(data, VIEWS_PER_BATCH, "Predicting")]
        return torch.cat(logits).cpu().double().softmax(1).numpy()
