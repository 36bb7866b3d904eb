"""From image files to `predictions.csv`, in the form of the challenge's Task 3, and `probabilities.csv`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, lru_cache, partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lesion_agreement.data.splits.duplicates import Hashes
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.diagnosis.combiners import Combiner, EnsembleRecord, read_ensemble
from lesion_agreement.diagnosis.members import UNCALIBRATED_MEAN, shared_validation
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.settings import MAX_REPLICAS, source_size
from lesion_agreement.diagnosis.views import Photograph
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.predictor import ImageOrPath, Predictor, Written, report_unreadable
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.io.problems import BadFile, Problem
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import read_image
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE, run_of
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.class_calibration import calibrated, fit_to_mean
from lesion_agreement.scoring.intervals import Floats
from lesion_agreement.training.batches import on_device
from lesion_agreement.training.checkpoints import read_checkpoint, seen_by
from lesion_agreement.training.device import cpu_has_bfloat16
from lesion_agreement.training.encoders import load_network
from lesion_agreement.training.memory import reusing_freed_memory
from lesion_agreement.training.probes.features import Features

log = logging.getLogger(__name__)

_VIEWS_PER_BATCH = 32
_UNCALIBRATED = (
    "Calibrated probabilities need each checkpoint in its run's folder, with calibration.csv. For a run that "
    "lacks it, repeat the train command with calibrate=true."
)


class DiagnosisPredictor(Predictor):
    """Gives each class's decision score. Checkpoints are averaged, unless they are one `ensemble.json`."""

    task = "diagnosis"
    keys = ("replicas", "seed")
    tables = ("probabilities.csv", "predictions.csv")

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings) -> None:
        super().__init__(checkpoints, settings)
        if (settings.replicas or 0) > MAX_REPLICAS:
            raise UserError(f"replicas={settings.replicas} is over the limit of {MAX_REPLICAS}.")
        self.members, self.combiner = list(checkpoints), Combiner(tuple(range(len(checkpoints))))
        if checkpoints[0].name == ENSEMBLE_FILE:
            self.members, self.combiner = read_ensemble(checkpoints[0])
        self.classes = _shared_classes(self.members)
        found = (run.calibration() for run in map(run_of, self.members) if run)
        self.calibrations = [calibration for calibration in found if calibration is not None]
        # One at a time, since dozens of networks do not fit in memory.
        self._network = lru_cache(1)(lambda member: load_network(member, Classifier).to(self.device))

    def __call__(self, image: ImageOrPath) -> pd.Series:
        return pd.Series(self.combiner(self._of_one(image))[0], self.classes, name="score")

    def probabilities(self, image: ImageOrPath) -> pd.Series:
        """Calibrated, at the training data's class shares."""
        if len(self.calibrations) < len(self.members):
            raise UserError(_UNCALIBRATED)
        values = calibrated(self._of_one(image), self.calibrations, self._of_mean)
        return pd.Series(values[0], self.classes, name="probability")

    @cached_property
    def _of_mean(self) -> pd.DataFrame | None:
        """The calibration of the members' mean: an ensemble's own, or fitted to their validation images."""
        if self.combiner.calibration is not None or len(self.members) == 1:
            return self.combiner.calibration
        if shared := shared_validation(list(map(run_of, self.members))):
            return fit_to_mean(shared.labels, shared.probabilities, self.calibrations)
        log.warning("%s", UNCALIBRATED_MEAN)
        return None

    def seen(self) -> Seen:
        return reduce(Seen.__or__, map(seen_by, self.members), _seen_by_combiner(self.checkpoints[0]))

    def write(self, images: Mapping[str, str], folder: Path, hashes: dict[str, Hashes]) -> Written:
        scores, failures = self._scores(list(images.values()))

        def saved(values: Floats, name: str) -> pd.DataFrame:
            table = pd.DataFrame(values, columns=self.classes).drop(index=list(failures))
            table.insert(0, "image", pd.Series(list(images)), allow_duplicates=True)
            if len(table):
                write_csv(table, folder / name)
            return table

        if len(self.calibrations) == len(self.members):
            saved(calibrated(scores, self.calibrations, self._of_mean), self.tables[0])
            log.info(
                "%s has probabilities. %s has decision scores, which favour rare classes.",
                *self.tables,
            )
        else:
            log.info("There is no %s. %s", self.tables[0], _UNCALIBRATED)
        log.info("Diagnoses are for research, not for diagnosing patients.")
        return saved(self.combiner(scores), self.tables[1]), [failures[row] for row in sorted(failures)]

    def _of_one(self, image: ImageOrPath) -> Floats:
        scores, failures = self._scores([image])
        report_unreadable(list(failures.values()), 1)
        return scores

    def _scores(self, images: Sequence[ImageOrPath]) -> tuple[Floats, dict[int, Problem]]:
        """[image, member, class], and by row the images that could not be read."""
        failures: dict[int, Problem] = {}

        def read(size: int, row: int) -> Photograph | None:
            try:
                pixels, _, geometry = read_image(images[row], size)
            except BadFile as error:
                failures[row] = error.problem
                return None
            return Photograph(pixels, geometry.width / geometry.height)

        answers = []
        for network in map(self._network, self.members):
            replicas = network.replicas if self.settings.replicas is None else self.settings.replicas
            reader = partial(read, source_size(network.views.size, network.is_probe))
            answers.append(average_replicas(network, reader, len(images), replicas, self.settings.seed))
        return self.finite(np.stack(answers, axis=1)), failures


@torch.inference_mode()
def average_replicas(
    network: Classifier, read: Callable[[int], Photograph | None], n_images: int, replicas: int, seed: int = 0
) -> Floats:
    """Give the mean softmax [n, k]. With no replicas the network sees each image once, plain.

    An image for which `read` gives None has a row of zeros.
    """
    count = max(1, replicas)

    def make_views(first: int) -> tuple[list[int], list[NDArray]]:
        wanted = [divmod(at, count) for at in range(first, min(first + _VIEWS_PER_BATCH, n_images * count))]
        photographs = {row: read(row) for row in {row for row, _ in wanted}}
        rows, views = [], []
        for row, number in wanted:
            if (photograph := photographs[row]) is not None:
                rows.append(row)
                views.append(network.views.replica(photograph, number if replicas else None, seed))
        return rows, views

    sums = np.zeros((n_images, len(network.classes)))
    work = on_all_cores(make_views, range(0, n_images * count, _VIEWS_PER_BATCH), "Predicting")
    mixed = cpu_has_bfloat16() and not network.float32_only
    # Together these make it four times as fast on a CPU. The network's last layer stays in float32.
    with closing(work), reusing_freed_memory(), torch.autocast("cpu", enabled=mixed):
        for rows, views in work:
            if rows:
                logits = network(torch.from_numpy(np.stack(views)).to(network.mean.device))
                np.add.at(sums, rows, logits.cpu().double().softmax(1).numpy())
    return sums / count


@torch.inference_mode()
def from_features(network: Classifier, features: Features) -> Floats:
    """Give a probe's softmax [n, k] for the plain view of each image."""
    batches = (features.batch(rows.tolist()) for rows in torch.arange(len(features)).split(_VIEWS_PER_BATCH))
    logits = [network(*on_device(batch, network.mean.device).values()) for batch in batches]
    return torch.cat(logits).cpu().double().softmax(1).numpy()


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
