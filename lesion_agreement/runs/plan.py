"""What one run is, where it goes, and what is left to do for it. Imports no torch."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.test_sets import HOLDOUT
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import RunFolder, RunRecord
from lesion_agreement.runs.naming import Level, run_name
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.tasks import TASKS

S = TypeVar("S", bound=RunSettings)

# Runs that differ only in these share their random draws. Stored runs resume alike only with this set.
_SAME_DRAWS = {"validation", "model.presence", "selection.equal_steps"}


@dataclass(frozen=True)
class RunPlan(Generic[S]):
    """What a training follows. In `settings`, the keys that are left to the data have been decided."""

    settings: S
    data: PreparedData
    images: pd.DataFrame  # data.images, with the column `selected`
    folder: RunFolder
    new_record: RunRecord

    def record(self) -> RunRecord:
        """Return the stored record, else that of a run about to begin."""
        record = self.folder.read_record() or self.new_record.model_copy(deep=True)
        is_scored = self.folder.table_path(TASKS[self.settings.task].score_table).exists()
        record.test_sets = self.folder.whole_test_sets(record) if is_scored else {}
        return record

    def part(self, name: str) -> Dataset:
        """Return the selected images of `train` or `validation`."""
        return self.data.pool.subset((self.images["selected"] & (self.images["split"] == name)).to_numpy())

    def stream_seed(self) -> int:
        """Return the seed of all that is random in the training. It ignores how the files are encoded.

        Runs that shared their draws would not be the independent replicates that the ANOVA assumes.
        """
        used = self.images.loc[self.images["selected"], ["image_id", "split", "n_masks"]].to_numpy().tolist()
        levels = {key: level for key, level in self.settings.effective().items() if key not in _SAME_DRAWS}
        return zlib.crc32(json.dumps([levels, used], sort_keys=True).encode())

    def unscored(self, record: RunRecord) -> list[str]:
        """List the test sets that are new or changed, lack a test conditioning, or have outdated scores.

        Outdated scores stay where the checkpoint is gone.
        """
        version, has_weights = TASKS[self.settings.task].scores_version, self.folder.best_checkpoint.exists()
        return [
            name
            for name, test in self.data.test_sets.items()
            if (scored := record.test_sets.get(name)) is None
            or scored.digest != test.dataset.digest
            or (has_weights and scored.scores_version < version)
            or not set(self.settings.scoring_conditionings()) <= set(scored.conditionings)
        ]

    def lacks_calibration(self, record: RunRecord) -> bool:
        if not self.settings.is_to_calibrate(record.status == "trained"):
            return False
        has_table = len(self.folder.whole_rows("calibration")) == record.rows.get("calibration")
        return not (has_table and record.has_thresholds)

    def work_left(self) -> str | None:
        """Say in a few words what remains, or return None for a finished run."""
        record = self.record()
        if record.status == "trained":
            if unscored := self.unscored(record):
                return f"to score on {', '.join(unscored)}"
            return "to calibrate" if self.lacks_calibration(record) else None
        work = "to resume" if self.folder.last_checkpoint.exists() else "to train"
        return f"{work}, failed before" if record.status == "failed" else work


def plan_run(settings: S, data: PreparedData, study: Path) -> RunPlan[S]:
    """Select a run's images, decide the keys that are left to the data, and name the run."""
    folds, own = (data.folds, settings.left_out_fold or 0) if data.folds else ([data], 0)
    selected, selections = zip(*map(settings.select, folds), strict=True)
    settings = settings.settled(folds, selected)
    levels = settings.effective() | {"data.digest": data.digest} | _of_all_folds(selections)
    data, images = folds[own], selected[own]
    data_settings = settings.data_description(data)
    parts = images["split"][images["selected"]].value_counts()
    if data.stand_ins and (settings.trainer.patience or settings.optimizer.schedule == "plateau"):
        raise UserError(
            "With so few images and data.test_fraction=0, all of them are learnt from and none validates. "
            "trainer.patience and optimizer.schedule=plateau need validation, so choose another recipe."
        )
    record = RunRecord(
        settings=dict(sorted(levels.items())),
        data_settings=data_settings,
        resolved=dict(sorted((settings.resolved() | data_settings | levels).items())),
        source_digest=data.source_digest,
        held_out=HOLDOUT in data.test_sets,
        experiment=settings.experiment,
        outcome=settings.outcome or TASKS[settings.task].main_outcome,
        data_name=data.pool.name,
        synthetic=data.pool.synthetic,
        n_train=parts["train"],
        n_validation=parts.get("validation", 0),
        left_out=data.left_out,
    )
    folder = RunFolder(study / "runs" / run_name(levels))
    return RunPlan(settings, data, images, folder, record)


def _of_all_folds(selections: Sequence[dict[str, Level]]) -> dict[str, Level]:
    """Merge the levels that rest on each fold's images, so that the folds stay one configuration."""
    merged = {}
    for key in selections[0]:
        found = {str(levels[key]) for levels in selections}
        merged[key] = key_of(sorted(found))[:8] if len(found) > 1 else selections[0][key]
    return merged
