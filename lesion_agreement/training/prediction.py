"""What every task's prediction needs. Imports no Lightning, which takes seconds to load."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TypeVar

import cv2
import torch

from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.data.problems import BadFile, Problem
from lesion_agreement.data.splits.duplicates import Hashes
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen, read_seen
from lesion_agreement.errors import UserError
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.training.checkpoints import seen_by

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def model_identity(checkpoints: Sequence[Path], **options: object) -> str:
    """Names all that decides a prediction, for `prediction_outputs`. An option that is off is left out."""
    digests = sorted(file_digest(str(checkpoint))[:12] for checkpoint in checkpoints)
    chosen = {name: value for name, value in options.items() if value is not None and value is not False}
    return " ".join(
        [*digests, *(key if value is True else f"{key}={value}" for key, value in chosen.items())]
    )


def seen_by_all(checkpoints: Sequence[Path]) -> Seen:
    return reduce(Seen.__or__, map(seen_by, checkpoints))


@contextmanager
def writing_predictions(
    outputs: Outputs,
    task: str,
    seen: Seen,
    images: Mapping[str, str],
    hashes: Mapping[str, Hashes] | None = None,
) -> Iterator[Path]:
    """As `outputs.writing`, and with the record of what the model has seen, which `evaluate` reads.

    The block may fill `hashes`, by path, as it decodes the images.
    """
    name = SEEN_FILE.format(task)
    with replace(outputs, names=[name, *outputs.names]).writing() as staging:
        earlier = read_seen(outputs.folder, task)
        yield staging
        record = seen.with_predicted(images, earlier, hashes or {})
        (staging / name).write_bytes(record.to_bytes())
        if count := sum(record.predicted[image_id] for image_id in images):
            log.info("%d of the %d images are of cases that the model has seen.", count, len(images))


def for_each_image(
    work: Callable[[str], Result], images: Mapping[str, str]
) -> tuple[list[Result], list[Problem]]:
    """`work(image_id)` in order, an image per core. A `BadFile` loses only its own result."""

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
    """Every core has an image of its own, so the libraries' threads would only contend."""
    torch_threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)
