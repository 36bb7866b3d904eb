"""The interface of every task's predictor. Imports no Lightning, which takes seconds to load."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import cv2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.prediction_folder import prediction_outputs
from lesion_agreement.data.splits.duplicates import Hashes
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen, read_seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.problems import BadFile, Problem
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.training.checkpoints import seen_by
from lesion_agreement.training.device import choose_device

log = logging.getLogger(__name__)

Result = TypeVar("Result")


ImageOrPath = str | PathLike[str] | NDArray[np.uint8]
Written = tuple[pd.DataFrame, list[Problem]]  # a row per image, and the files that could not be read


class Predictor(ABC):
    """A task's trained networks. Call it with a path, or with uint8 RGB pixels [H, W, 3]."""

    task: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # of `predict`: those that change a prediction
    further_keys: ClassVar[tuple[str, ...]] = ()
    per_image: tuple[str, ...] = ()  # the files that it may write, with {} for an image's id
    tables: ClassVar[tuple[str, ...]] = ()

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings) -> None:
        self.checkpoints, self.settings = tuple(checkpoints), settings
        self.device = choose_device(settings.accelerator)

    @abstractmethod
    def __call__(self, image: ImageOrPath) -> Any: ...

    @abstractmethod
    def write(self, images: Mapping[str, str], folder: Path, hashes: dict[str, Hashes]) -> Written:
        """Write the task's files into an empty folder. It may add the images' perceptual hashes, by path."""

    def seen(self) -> Seen:
        return reduce(Seen.__or__, map(seen_by, self.checkpoints))

    def predict(self, images: Mapping[str, str], folder: Path) -> pd.DataFrame:
        """Write the predictions for each id and path of `images`, and the record of what the model has seen.

        Returns a row per image. An unreadable one raises `UserError`, once all the others are written.
        """
        hashes: dict[str, Hashes] = {}
        with self.outputs(images, folder).writing() as staging:
            seen, earlier = self.seen(), read_seen(folder, self.task)
            table, failures = self.write(images, staging, hashes)
            record = seen.with_predicted(images, earlier, hashes)
            (staging / SEEN_FILE.format(self.task)).write_bytes(record.to_bytes())
        log.info("Wrote the predictions for %d images to %s.", len(table), folder)
        if count := sum(record.predicted[image_id] for image_id in images):
            log.info("%d of the %d images are of cases that the model has seen.", count, len(images))
        report_unreadable(failures, len(images))
        return table

    def outputs(self, images: Mapping[str, str], folder: Path) -> Outputs:
        """Declare the files with all that decides a prediction, so that a folder holds one model's."""
        digests = sorted(file_digest(str(checkpoint))[:12] for checkpoint in self.checkpoints)
        values = {key: getattr(self.settings, key) for key in self.keys}
        chosen = {key: value for key, value in values.items() if value is not None and value is not False}
        model = " ".join([*digests, *(key if on is True else f"{key}={on}" for key, on in chosen.items())])
        outputs = prediction_outputs(folder, model, images, self.per_image, self.tables)
        return replace(outputs, names=[SEEN_FILE.format(self.task), *outputs.names])

    def finite(self, values: NDArray) -> NDArray:
        """Return the values, and stop at NaN, which would pass for skin or for no attribute."""
        if not np.isfinite(values).all():
            raise UserError(
                f"The output of {some_of(self.checkpoints)} is not finite. "
                "Train again with a lower optimizer.lr."
            )
        return values


def for_each_image(
    work: Callable[[str], Result], images: Mapping[str, str]
) -> tuple[list[Result], list[Problem]]:
    """Call `work(image_id)` in order, an image per core. A `BadFile` loses only its own result."""

    def attempt(image_id: str) -> Result | Problem:
        try:
            return work(image_id)
        except BadFile as error:
            return error.problem

    outcomes: Generator[Result | Problem] = on_all_cores(attempt, list(images), "Predicting")
    with _one_thread_an_image(), closing(outcomes):
        done = list(outcomes)
    failures = [outcome for outcome in done if isinstance(outcome, Problem)]
    return [outcome for outcome in done if not isinstance(outcome, Problem)], failures


def report_unreadable(failures: Sequence[Problem], n_images: int) -> None:
    """Raises `UserError` if there are any. Call it last, when all the rest is written."""
    if failures:
        lines = "".join(f"\n  {failure}" for failure in failures)
        raise UserError(
            f"{len(failures)} of {n_images} images could not be read, and have no prediction:{lines}"
        )


@contextmanager
def _one_thread_an_image() -> Iterator[None]:
    """Turn off the libraries' own threads, which would only contend where every core has an image."""
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)
