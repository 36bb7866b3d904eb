"""From image files to `predictions.csv`, in the form of the challenge's Task 3, and `probabilities.csv`."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.diagnosis.combiners import Combiner, EnsembleRecord, read_ensemble
from lesion_agreement.diagnosis.members import UNCALIBRATED_MEAN, shared_validation
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.settings import MAX_REPLICAS, source_size
from lesion_agreement.diagnosis.views import Photograph
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.predictor import Photo, Predictor, Tables
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.inference.verdicts import Assessment, judged
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import AnyImage
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE, run_of
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.class_calibration import calibrated, fit_to_mean
from lesion_agreement.scoring.intervals import Floats
from lesion_agreement.training.batches import filled_up, in_batches, on_device
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.device import cpu_has_bfloat16
from lesion_agreement.training.encoders import load_network
from lesion_agreement.training.familiarity import Familiarity, noting
from lesion_agreement.training.memory import reusing_freed_memory
from lesion_agreement.training.probes.features import Features

log = logging.getLogger(__name__)

_VIEWS_PER_BATCH = 32
_UNCALIBRATED = (
    "Calibrated probabilities need each run's calibration. Repeat its train command with calibrate=true."
)


@dataclass(frozen=True)
class DiagnosisAssessment(Assessment):
    """The `prediction` has the decision scores, and `probabilities` the calibrated ones, if there are any."""

    probabilities: pd.Series | None = field(repr=False)


class DiagnosisPredictor(Predictor):
    """Gives each class's decision score. Checkpoints are averaged, unless they are one `ensemble.json`."""

    task = "diagnosis"
    keys = ("replicas", "seed")
    tables = ("probabilities.csv", "predictions.csv")
    # Dozens of networks do not fit in memory, so each in turn is loaded for a large batch.
    batch_size, has_batch_per_core = 512, False

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings) -> None:
        if (settings.replicas or 0) > MAX_REPLICAS:
            raise UserError(f"replicas={settings.replicas} is over the limit of {MAX_REPLICAS}.")
        self._members, self.combiner = list(checkpoints), Combiner(tuple(range(len(checkpoints))))
        if checkpoints[0].name == ENSEMBLE_FILE:
            self._members, self.combiner = read_ensemble(checkpoints[0])
        super().__init__(checkpoints, settings)
        networks = {path: read_checkpoint(path)["description"]["network"] for path in self._members}
        self.classes = _shared_classes(networks)
        self.sizes = sorted({source_size(each["size"], "probe" in each) for each in networks.values()})
        tables = [each.table for each in self.calibrations if each.table is not None]
        self._tables = tables if len(tables) == len(self._members) else []
        self._loaded = lru_cache(1)(self._load)

    def members(self) -> Sequence[Path]:
        return self._members

    def _load(self, member: int) -> tuple[Classifier, Familiarity | None]:
        network = load_network(self._members[member], Classifier).to(self.device)
        return network, self.familiarities[member].watch(network, self.device) if self.familiarities else None

    def probabilities(self, image: AnyImage) -> pd.Series:
        """Calibrated, at the training data's class shares."""
        if not self._tables:
            raise UserError(_UNCALIBRATED)
        return self.assess(image).probabilities

    @cached_property
    def _of_mean(self) -> pd.DataFrame | None:
        """The calibration of the members' mean: an ensemble's own, or fitted to their validation images."""
        if self.combiner.calibration is not None or len(self._members) == 1:
            return self.combiner.calibration
        if shared := shared_validation(list(map(run_of, self._members))):
            return fit_to_mean(shared.labels, shared.probabilities, self._tables)
        log.warning("%s", UNCALIBRATED_MEAN)
        return None

    def seen(self) -> Seen:
        return super().seen() | _seen_by_combiner(self.checkpoints[0])

    def judge(self, photos: Sequence[Photo]) -> Iterator[DiagnosisAssessment]:
        answers, distances = zip(*(self._ask(at, photos) for at in range(len(self._members))), strict=True)
        by_member = self.finite(np.stack(answers, axis=1))
        scores = self.combiner(by_member)
        chances = calibrated(by_member, self._tables, self._of_mean) if self._tables else scores
        for row, photo in enumerate(photos):
            own = [each[row : row + 1] for each in distances if each is not None]
            unfamiliarity = float(self.unfamiliarity(own, self.stacked([photo])))
            confidence = float(chances[row, scores[row].argmax()])
            yield DiagnosisAssessment(
                *judged(
                    confidence, unfamiliarity, {"The class is unsure.": confidence < self.least_confidence}
                ),
                pd.Series(scores[row], self.classes, name="score"),
                pd.Series(chances[row], self.classes, name="probability") if self._tables else None,
            )

    def _ask(self, member: int, photos: Sequence[Photo]) -> tuple[Floats, Tensor | None]:
        network, familiarity = self._loaded(member)
        size = source_size(network.views.size, network.is_probe)
        replicas = network.replicas if self.settings.replicas is None else self.settings.replicas
        shown = [Photograph(each.pixels[size], each.geometry.width / each.geometry.height) for each in photos]
        return average_replicas(
            network, shown.__getitem__, len(shown), replicas, self.settings.seed, familiarity
        )

    def write(self, folder: Path, photo: Photo, found: DiagnosisAssessment) -> DiagnosisAssessment:
        return found

    def write_tables(self, folder: Path, rows: Mapping[str, DiagnosisAssessment]) -> Tables:
        def saved(values: list, name: str) -> pd.DataFrame:
            table = pd.DataFrame(np.reshape(values, (-1, len(self.classes))), columns=self.classes)
            table.insert(0, "image", list(rows), allow_duplicates=True)
            if len(table):
                write_csv(table, folder / name)
            return table

        tables = {"table": saved([each.prediction for each in rows.values()], self.tables[1])}
        if self._tables:
            tables["probabilities"] = saved([each.probabilities for each in rows.values()], self.tables[0])
            log.info("%s has probabilities. %s has decision scores, which favour rare classes.", *self.tables)
        else:
            log.info("There is no %s. %s", self.tables[0], _UNCALIBRATED)
        log.info("Diagnoses are for research, not for diagnosing patients.")
        return tables


@torch.inference_mode()
def average_replicas(
    network: Classifier,
    read: Callable[[int], Photograph],
    n_images: int,
    replicas: int,
    seed: int = 0,
    familiarity: Familiarity | None = None,
) -> tuple[Floats, Tensor | None]:
    """Give the mean softmax [n, k], and any distances [n, view]. With no replicas, the one view is plain."""
    count, device = max(1, replicas), network.mean.device
    # On a CPU, filling up a batch must not cost a single image much.
    size = min(_VIEWS_PER_BATCH, 2 * count) if device.type == "cpu" else _VIEWS_PER_BATCH

    def make_views(places: Sequence[int]) -> NDArray:
        wanted = (divmod(place, count) for place in places)
        views = [network.views.replica(read(row), at if replicas else None, seed) for row, at in wanted]
        return np.stack(filled_up(views, size))

    logits, distances = [], []
    work = on_all_cores(make_views, in_batches(range(n_images * count), size), "Predicting")
    mixed = cpu_has_bfloat16() and not network.float32_only
    with closing(work), reusing_freed_memory():
        for views in work:
            # With reused memory, it is four times as fast on a CPU. The last layer stays in float32.
            with torch.autocast("cpu", enabled=mixed), noting() if familiarity else nullcontext() as noted:
                logits.append(network(torch.from_numpy(views).to(device)))
            if familiarity:
                distances.append(familiarity.distances(network, noted))

    def by_image(batches: list[Tensor]) -> Tensor:
        return torch.cat(batches)[: n_images * count].unflatten(0, (n_images, count))

    return by_image(logits).cpu().double().softmax(2).mean(1).numpy(), by_image(
        distances
    ) if distances else None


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


def _shared_classes(networks: Mapping[Path, Mapping]) -> tuple[str, ...]:
    found = {tuple(network["classes"]): path for path, network in networks.items()}
    if len(found) > 1:
        kinds = " and ".join(f"{some_of(classes, 10)} ({path})" for classes, path in found.items())
        raise UserError(f"An ensemble needs one list of classes, but has {kinds}. Predict with each apart.")
    return next(iter(found))
