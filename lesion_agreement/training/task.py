"""What a task adds to the shared run: its data, its module and its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Generic

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pytorch_lightning import Callback
from torch import Tensor, nn

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.seen import Seen, seen_behind_masks
from lesion_agreement.errors import UserError
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.progress import Progress
from lesion_agreement.runs.folder import Rank, Table
from lesion_agreement.runs.own_parts import build
from lesion_agreement.runs.plan import RunPlan, S
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.tasks import TASKS
from lesion_agreement.training.batches import in_batches, stacked
from lesion_agreement.training.calibration import least_confidence
from lesion_agreement.training.checkpoints import Checkpoint
from lesion_agreement.training.datamodule import BatchDataModule
from lesion_agreement.training.familiarity import Familiarity, fit_familiarity
from lesion_agreement.training.fine_tuning import load_first_weights
from lesion_agreement.training.module import TaskModule
from lesion_agreement.training.probes.features import Features

_MOST_DESCRIBED = 600  # images of each part: more would hardly change what is familiar


@dataclass(frozen=True)
class Scored:
    """One test set's rows of the run's tables. Each has the column `test_set`."""

    tables: dict[Table, pd.DataFrame]
    headline: str  # for the log, such as "Jaccard 0.8512"
    examples: dict[Rank, str] = field(default_factory=dict)


class Task(ABC, Generic[S]):
    """Each run has one. `tasks.py` names each task's subclass."""

    make_network: Callable[..., nn.Module]  # from a checkpoint's description

    def __init__(self, plan: RunPlan[S], device: str) -> None:
        self.plan, self.settings, self.device = plan, plan.settings, device

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Build a network to train, or raise `UserError`."""

    @cached_property
    def network(self) -> Any:
        """The network that this run trains, with the weights of any `init`."""
        network = self.build_network()
        if self.settings.init:
            load_first_weights(network, self.settings.init, self.settings.task)
        return network

    @cached_property
    def best(self) -> Any:
        """The network of `best.ckpt`, on the device."""
        return Checkpoint(self.plan.folder.best_checkpoint).network(type(self).make_network).to(self.device)

    def try_parts(self) -> None:
        """Before a sweep: fetch the weights, and raise `UserError` for a part that cannot be built."""
        _ = self.network
        self.callbacks()

    def callbacks(self) -> list[Callback]:
        built = {name: build(part) for name, part in self.settings.callbacks.items()}
        if others := [name for name, callback in built.items() if not isinstance(callback, Callback)]:
            raise UserError(f"callbacks.{others[0]} must be a pytorch_lightning.Callback.")
        return list(built.values())

    def fill_cache(self) -> None:
        """Derive what the jobs would otherwise each derive."""

    def seen(self) -> Seen:
        """List the images that have a say in the checkpoint, also through other models."""
        used = self.plan.data.pool.subset(self.plan.images["selected"].to_numpy())
        return Seen.of(used) | seen_behind_masks(used) | self.plan.data.inherited

    @abstractmethod
    def datamodule(self, training: Dataset, validation: Dataset, **shared: Any) -> BatchDataModule:
        """Make the task's DataModule. `shared` has the keyword arguments of `BatchDataModule`."""

    @abstractmethod
    def module(self, datamodule: Any) -> TaskModule:
        """Make the module that trains `network`. torch's generator is seeded by then."""

    def facts(self, module: Any) -> dict[str, Any]:
        """Plain values for the checkpoint's description, beside the network's own."""
        return {}

    def calibration_images(self) -> tuple[Dataset, NDArray[np.intp]]:
        """All validation images, selected or not, whose case had no part in the weights; and their cases."""
        validation, training = self.plan.data.part("validation"), self.plan.part("train")
        through_others = seen_behind_masks(training) | self.plan.data.inherited
        cases, *learnt = CaseGraph([validation, training, through_others.images]).by_set()
        unseen = ~np.isin(cases, np.concatenate(learnt))
        return validation.subset(unseen), cases[unseen]

    def calibration(self) -> pd.DataFrame:
        """The rows of `calibration.csv` for `best.ckpt`, where the settings ask for them."""
        raise NotImplementedError

    def least_confidence(self, calibration: pd.DataFrame) -> float:
        """Return the confidence below which a prediction is to be checked."""
        images = calibration.drop_duplicates("image_id")
        return least_confidence(images["confidence"], images["jaccard"] >= CHALLENGE_THRESHOLD)

    def familiarity(self) -> Familiarity:
        """Describe the training images as `best.ckpt` sees them. The validation images set the limit."""
        training, validation = parts = [
            part.subset(np.random.default_rng(0).permutation(len(part.images)) < _MOST_DESCRIBED)
            for part in (self.plan.part("train"), self.calibration_images()[0])
        ]
        unseen = torch.tensor([False] * len(training.images) + [True] * len(validation.images))
        shown = (self.inputs(part, 8, "Learning what is familiar") for part in parts if len(part.images))
        return fit_familiarity(self.best, chain(*shown), unseen)

    def inputs(self, data: Dataset, batch_size: int, title: str) -> Iterator[list[Tensor]]:
        """Yield the arguments of `best` for each batch of the images: their `views`, or their features."""
        features = Features(self.best.probe.encoder, data) if self.best.is_probe else None
        for rows in Progress(in_batches(range(len(data.images)), batch_size), title):
            batch = features.batch(rows) if features else stacked(image=self.views(data, rows))
            yield [values.to(self.device) for values in batch.values()]

    def views(self, data: Dataset, rows: Sequence[int]) -> list[NDArray[np.uint8]]:
        """Return a view of each of these images, such as the network gets in `predict`."""
        pixels = data.pixels()
        return [pixels[row] for row in rows]

    @abstractmethod
    def score(self, name: str, data: Dataset, conditionings: Sequence[Conditioning]) -> Scored:
        """Score `best.ckpt` on one test set."""


def task_of(plan: RunPlan[S], device: str = "cpu") -> Task[S]:
    return TASKS[plan.settings.task].load("training")(plan, device)
