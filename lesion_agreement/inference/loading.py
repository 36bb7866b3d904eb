"""From what `checkpoint=` names to the predictor of its task. A wrong path is refused before torch loads."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lesion_agreement.errors import UserError
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE, find_checkpoints
from lesion_agreement.tasks import TASKS

if TYPE_CHECKING:
    from lesion_agreement.inference.predictor import Predictor

AnyPath = str | PathLike[str]


def load_predictor(checkpoint: AnyPath | Sequence[AnyPath], **keys: Any) -> Any:
    """Load the `Predictor` of a file, a run, a study of replicates, or a list. Several are averaged.

    `keys` are those of `predict`, such as `flips=True`.
    """
    return predictor_for(PredictSettings.model_validate({"checkpoint": checkpoint, **keys}))


def predictor_for(settings: PredictSettings) -> "Predictor":
    task, checkpoints = _models(settings.checkpoint)
    kind: type[Predictor] = TASKS[task].load("predictor")
    settings.refuse_unused(task, (*kind.keys, *kind.further_keys))
    try:
        return kind(checkpoints, settings)
    except (KeyError, TypeError, RuntimeError) as error:
        raise _no_network(checkpoints[0]) from error


def _models(given: Sequence[Path]) -> tuple[str, list[Path]]:
    """Return the task and the checkpoint files that `checkpoint=` names."""
    for path in given:
        file = path.expanduser() if path.name == ENSEMBLE_FILE else path.expanduser() / ENSEMBLE_FILE
        if file.is_file():
            if len(given) > 1:
                raise UserError(f"{path} is an ensemble already. Give it alone: checkpoint={path}")
            return "diagnosis", [file.resolve()]
    checkpoints = find_checkpoints(given)
    from lesion_agreement.training.checkpoints import read_checkpoint  # torch: wrong paths need not wait

    tasks = {
        read_checkpoint(path).get("description", {}).get("task", "no task"): path for path in checkpoints
    }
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
        raise _no_network(checkpoint)
    return task, checkpoints


def _no_network(checkpoint: Path) -> UserError:
    return UserError(f"{checkpoint} holds no network that this release can load. Give a run's best.ckpt.")
