"""From image files to `predictions.csv`, in the form of the challenge's Task 3, and `probabilities.csv`."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.diagnosis.combiners import Combiner, read_ensemble
from lesion_agreement.diagnosis.members import UNCALIBRATED_MEAN, shared_validation
from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.settings import source_size
from lesion_agreement.diagnosis.views import Photograph
from lesion_agreement.errors import UserError
from lesion_agreement.inference.predictor import Images, Members, Photo, Predictor, Tables, read_members
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.inference.verdicts import Assessment, judged
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.runs.checkpoints import ENSEMBLE_FILE, run_of
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.scoring.class_calibration import calibrated, fit_to_mean
from lesion_agreement.scoring.intervals import Floats
from lesion_agreement.training.batches import filled_up, in_batches
from lesion_agreement.training.device import cpu_has_bfloat16
from lesion_agreement.training.familiarity import noting
from lesion_agreement.training.memory import reusing_freed_memory

log = logging.getLogger(__name__)

VIEWS_PER_BATCH = 32
# Dozens of networks do not fit in memory, so each in turn is loaded for so many images or views.
_MOST_IMAGES, _MOST_VIEWS = 512, 2**14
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
    has_batch_per_core = False

    def __init__(self, checkpoints: Sequence[Path], settings: PredictSettings, members: Members = ()) -> None:
        self.combiner = Combiner(tuple(range(len(checkpoints))))
        if checkpoints[0].name == ENSEMBLE_FILE:
            paths, self.combiner = read_ensemble(checkpoints[0])
            members = read_members(paths)
        super().__init__(checkpoints, settings, members)
        networks = [member.description["network"] for member in self.members]
        self.classes = tuple(networks[0]["classes"])
        self.sizes = sorted({source_size(each["size"], "probe" in each) for each in networks})
        asked = settings.replicas
        self.replicas = [each["replicas"] if asked is None else asked for each in networks]
        self.batch_size = min(_MOST_IMAGES, _MOST_VIEWS // max(1, *self.replicas))
        tables = [each.table for each in self.calibrations if each.table is not None]
        self._tables = tables if len(tables) == len(self.members) else []
        self._loaded = lru_cache(1)(lambda at: self.watched(at, self.members[at].network(Classifier)))

    def probabilities(self, image: Images) -> Any:
        """Calibrated, at the training data's class shares."""
        if not self._tables:
            raise UserError(_UNCALIBRATED)
        return self.take(image, lambda found: found.probabilities)

    @cached_property
    def _of_mean(self) -> pd.DataFrame | None:
        """The calibration of the members' mean: an ensemble's own, or fitted to their validation images."""
        if self.combiner.calibration is not None or len(self.members) == 1:
            return self.combiner.calibration
        if shared := shared_validation([run_of(member.path) for member in self.members]):
            return fit_to_mean(shared.labels, shared.probabilities, self._tables)
        log.warning("%s", UNCALIBRATED_MEAN)
        return None

    def seen(self) -> Seen:
        """An ensemble has also seen the test set that chose its members, or fitted its stacker."""
        if not (part := self.combiner.fitted_on):
            return super().seen()
        rows = RunFolder(self.checkpoints[0].parent).whole_rows("predictions")
        return super().seen() | Seen.by_name(rows[rows["test_set"] == part] if len(rows) else rows)

    def judge(self, photos: Sequence[Photo]) -> Iterator[DiagnosisAssessment]:
        answers, strangeness = zip(*(self._ask(at, photos) for at in range(len(self.members))), strict=True)
        by_member = self.finite(np.stack(answers, axis=1))
        scores = self.combiner(by_member)
        chances = calibrated(by_member, self._tables, self._of_mean) if self._tables else scores
        for score, chance, unfamiliarity in zip(scores, chances, np.mean(strangeness, axis=0), strict=True):
            confidence = float(chance[score.argmax()])
            yield DiagnosisAssessment(
                *judged(confidence, float(unfamiliarity), self.if_unsure("The class is unsure.", confidence)),
                pd.Series(score, self.classes, name="score"),
                pd.Series(chance, self.classes, name="probability") if self._tables else None,
            )

    def _ask(self, member: int, photos: Sequence[Photo]) -> tuple[Floats, Sequence[float]]:
        """Return one network's decision scores, and how unfamiliar the images are to it."""
        network, replicas = self._loaded(member), self.replicas[member]
        size = source_size(network.views.size, network.is_probe)
        shown = [Photograph(each.pixels[size], each.geometry.width / each.geometry.height) for each in photos]
        with noting() as noted:
            scores = average_replicas(network, shown.__getitem__, len(shown), replicas, self.settings.seed)
        if not self.familiarities:
            return scores, [np.nan] * len(photos)
        return scores, self.familiarities[member].score(network, noted, self.stacked(photos, size)).tolist()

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
    network: Classifier, read: Callable[[int], Photograph], n_images: int, replicas: int, seed: int = 0
) -> Floats:
    """Give the mean softmax [n, k]. With no replicas the network sees each image once, plain."""
    count, device = max(1, replicas), network.mean.device
    # On a CPU, filling up a batch must not cost a single image much.
    size = min(VIEWS_PER_BATCH, 2 * count) if device.type == "cpu" else VIEWS_PER_BATCH

    def make_views(places: Sequence[int]) -> NDArray:
        wanted = (divmod(place, n_images) for place in places)
        views = [network.views.replica(read(row), at if replicas else None, seed) for at, row in wanted]
        return np.stack(filled_up(views, size))

    work = on_all_cores(make_views, in_batches(range(n_images * count), size), "Predicting")
    mixed = cpu_has_bfloat16() and not network.float32_only
    # Together these make it four times as fast on a CPU. The network's last layer stays in float32.
    with closing(work), reusing_freed_memory(), torch.autocast("cpu", enabled=mixed):
        logits = torch.cat([network(torch.from_numpy(views).to(device)).cpu() for views in work])
    return logits[: n_images * count].double().softmax(1).unflatten(0, (count, n_images)).mean(0).numpy()
