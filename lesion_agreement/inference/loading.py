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
    ensemble = _ensemble_file(settings.checkpoint)
    checkpoints = [ensemble] if ensemble else find_checkpoints(settings.checkpoint)
    from lesion_agreement.inference.predictor import read_members  # torch: wrong paths need not wait

    members = [] if ensemble else read_members(checkpoints)
    task = members[0].task if members else "diagnosis"
    no_network = UserError(
        f"{checkpoints[0]} holds no network that this release predicts with. Give a run's best.ckpt. "
        "A generator's goes to python -m lesion_agreement.synthesize."
    )
    if task not in TASKS or not TASKS[task].predictor:
        raise no_network
    kind: type[Predictor] = TASKS[task].load("predictor")
    settings.refuse_unused(task, (*kind.keys, *kind.further_keys))
    try:
        return kind(checkpoints, settings, members)
    except (KeyError, TypeError, RuntimeError) as error:
        raise no_network from error


def _ensemble_file(given: Sequence[Path]) -> Path | None:
    for path in given:
        file = path.expanduser() if path.name == ENSEMBLE_FILE else path.expanduser() / ENSEMBLE_FILE
        if file.is_file():
            if len(given) > 1:
                raise UserError(f"{path} is an ensemble already. Give it alone: checkpoint={path}")
            return file.resolve()
    return None
