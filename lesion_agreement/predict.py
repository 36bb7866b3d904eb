"""`python -m lesion_agreement.predict`: masks, attributes or diagnoses for your own images."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lesion_agreement.cli.command import run_command
from lesion_agreement.errors import UserError
from lesion_agreement.tasks import TASKS
from lesion_agreement.training.prediction_settings import PredictSettings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def predict(settings: PredictSettings) -> "pd.DataFrame":
    """Returns a row per image. Raises `UserError` for an unreadable one, after the others are written."""
    from lesion_agreement.data.image_list import list_images

    if not settings.images and not settings.onnx:
        raise UserError("Give images=DIR_OR_FILE to predict, or onnx=FILE.onnx to export.")
    images = list_images(settings.images)
    task, checkpoints = _models(settings.checkpoint)
    prediction = TASKS[task].load("predictor")
    settings.refuse_unused(task, prediction.KEYS)
    for checkpoint in checkpoints:
        log.info("Model: %s", checkpoint)
    return prediction.predict(settings, images, checkpoints)


def _models(given: Sequence[Path]) -> tuple[str, list[Path]]:
    """The task, and its checkpoint files."""
    from lesion_agreement.training.ensembles import ENSEMBLE_FILE, find_checkpoints

    for path in given:
        file = path.expanduser() if path.name == ENSEMBLE_FILE else path.expanduser() / ENSEMBLE_FILE
        if file.is_file():
            if len(given) > 1:
                raise UserError(f"{path} is an ensemble already. Give it alone: checkpoint={path}")
            return "diagnosis", [file.resolve()]
    checkpoints = find_checkpoints(given)
    tasks = {_task_of(checkpoint): checkpoint for checkpoint in checkpoints}
    if len(tasks) > 1:
        found = " and ".join(f"{task} ({checkpoint})" for task, checkpoint in tasks.items())
        raise UserError(
            f"An ensemble needs one task, but checkpoint= holds {found}. Predict with each apart."
        )
    ((task, checkpoint),) = tasks.items()
    if task == "synthesis":
        raise UserError(
            f"{checkpoint} is a generator, which makes images and predicts nothing. "
            "Give it to python -m lesion_agreement.synthesize."
        )
    if task not in TASKS or not TASKS[task].predictor:
        raise UserError(f"{checkpoint} holds no network that this release can load. Give a run's best.ckpt.")
    return task, checkpoints


def _task_of(checkpoint: Path) -> str:
    from lesion_agreement.training.checkpoints import read_checkpoint  # torch: wrong paths need not wait

    return read_checkpoint(checkpoint).get("description", {}).get("task", "no task")


if __name__ == "__main__":
    run_command("predict", PredictSettings, predict)
