"""From image files to `predictions.csv`, in the form of the challenge's Task 3."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lesion_agreement.data.pixels.reading import read_image
from lesion_agreement.data.prediction_folder import prediction_outputs
from lesion_agreement.data.problems import BadFile, Problem
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.diagnosis.augmentation import Photograph
from lesion_agreement.diagnosis.combiners import Combiner, EnsembleRecord, read_ensemble
from lesion_agreement.diagnosis.inference import average_replicas
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.settings import MAX_REPLICAS, source_size
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.study.run_folder import RunFolder
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.device import choose_device
from lesion_agreement.training.encoders import load_network
from lesion_agreement.training.ensembles import ENSEMBLE_FILE
from lesion_agreement.training.prediction import (
    model_identity,
    report_unreadable,
    seen_by_all,
    writing_predictions,
)
from lesion_agreement.training.prediction_settings import PredictSettings

log = logging.getLogger(__name__)

KEYS = ("replicas", "seed")

_TABLE = "predictions.csv"


def predict(settings: PredictSettings, images: Mapping[str, str], checkpoints: list[Path]) -> pd.DataFrame:
    """`checkpoints` are averaged, unless they are one `ensemble.json`."""
    if (settings.replicas or 0) > MAX_REPLICAS:
        raise UserError(f"replicas={settings.replicas} is over the limit of {MAX_REPLICAS}.")
    device = choose_device(settings.accelerator)
    members, combiner = checkpoints, Combiner(tuple(range(len(checkpoints))))
    if checkpoints[0].name == ENSEMBLE_FILE:
        members, combiner = read_ensemble(checkpoints[0])
    classes = _shared_classes(members)
    identity = model_identity(checkpoints, replicas=settings.replicas, seed=settings.seed)
    outputs = prediction_outputs(settings.output_folder(), identity, images, tables=(_TABLE,))
    outputs.check()
    seen = seen_by_all(members) | _seen_by_combiner(checkpoints[0])

    paths = list(images.values())
    failures: dict[int, Problem] = {}

    def read(size: int, row: int) -> Photograph | None:
        try:
            pixels, _, geometry = read_image(paths[row], size)
        except BadFile as error:
            failures[row] = error.problem
            return None
        return Photograph(pixels, geometry.width / geometry.height)

    answers = []
    for member in members:  # one at a time, since dozens of networks do not fit in memory
        network = load_network(member, Classifier).to(device)
        replicas = network.replicas if settings.replicas is None else settings.replicas
        reader = partial(read, source_size(network.views.size))
        answers.append(average_replicas(network, reader, len(paths), replicas, settings.seed))

    with writing_predictions(outputs, "diagnosis", seen, images) as staging:
        if len(failures) < len(paths):
            table = pd.DataFrame(combiner(np.stack(answers, axis=1)), columns=classes)
            table.insert(0, "image", list(images), allow_duplicates=True)
            write_csv(table.drop(index=list(failures)), staging / _TABLE)
    if len(failures) < len(paths):
        log.info("Wrote %d rows to %s.", len(paths) - len(failures), outputs.folder / _TABLE)
        log.info("They are for research, not for diagnosing patients.")
    report_unreadable([failures[row] for row in sorted(failures)], len(paths))
    return table


def _seen_by_combiner(path: Path) -> Seen:
    """The test set that chose an ensemble's members, or fitted its stacker."""
    part = path.name == ENSEMBLE_FILE and EnsembleRecord.model_validate_json(path.read_bytes()).fitted_on
    if not part:
        return Seen()
    rows = RunFolder(path.parent).whole_rows("predictions")
    return Seen.by_name(rows[rows["test_set"] == part] if len(rows) else rows)


def _shared_classes(checkpoints: Sequence[Path]) -> tuple[str, ...]:
    found = {tuple(read_checkpoint(path)["description"]["network"]["classes"]): path for path in checkpoints}
    if len(found) > 1:
        kinds = " and ".join(f"{some_of(classes, 10)} ({path})" for classes, path in found.items())
        raise UserError(f"An ensemble needs one list of classes, but has {kinds}. Predict with each apart.")
    return next(iter(found))
