"""What one run is, where it goes, and what is left to do for it. Imports no torch."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.test_sets import HOLDOUT
from lesion_agreement.runs.folder import RunFolder, RunRecord, run_name
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.tasks import MEASURED, SEGMENTATION, TASKS

S = TypeVar("S", bound=RunSettings)


@dataclass(frozen=True)
class RunPlan(Generic[S]):
    settings: S
    data: PreparedData
    images: pd.DataFrame  # data.images, with the column `selected`
    folder: RunFolder
    new_record: RunRecord

    def record(self) -> RunRecord:
        """The stored record, else that of a run about to begin."""
        record = self.folder.read_record() or self.new_record.model_copy(deep=True)
        is_scored = self.folder.table_path(TASKS[self.settings.task].score_table).exists()
        record.test_sets = self.folder.whole_test_sets(record) if is_scored else {}
        return record

    def part(self, name: str) -> Dataset:
        """The selected images of `train` or `validation`."""
        return self.data.pool.subset((self.images["selected"] & (self.images["split"] == name)).to_numpy())

    def stream_seed(self) -> int:
        """The seed of all that is random in the training. The form in which files are saved leaves it alone.

        Runs that shared their draws would not be the independent replicates that the ANOVA assumes.
        """
        used = self.images.loc[self.images["selected"], ["image_id", "split", "n_masks"]].to_numpy().tolist()
        return zlib.crc32(json.dumps([self.settings.effective(), used], sort_keys=True).encode())

    def unscored(self, record: RunRecord) -> list[str]:
        """The test sets that are new or changed, or lack one of the test conditionings or the outcome."""
        is_measured = self.settings.task == SEGMENTATION and self.settings.outcome in MEASURED
        return [
            name
            for name, test in self.data.test_sets.items()
            if (scored := record.test_sets.get(name)) is None
            or scored.digest != test.dataset.digest
            or (is_measured and not scored.measured)
            or not set(self.settings.scoring_conditionings()) <= set(scored.conditionings)
        ]

    def lacks_calibration(self, record: RunRecord) -> bool:
        if not self.settings.is_to_calibrate(record.status == "trained"):
            return False
        return len(self.folder.whole_rows("calibration")) != record.rows.get("calibration")

    def work_left(self) -> str | None:
        """A few words on what remains, or None for a finished run."""
        record = self.record()
        if record.status == "trained":
            if self.folder.best_is_cut_short():
                return "best.ckpt is damaged"
            if unscored := self.unscored(record):
                return f"to score on {', '.join(unscored)}"
            return "to calibrate" if self.lacks_calibration(record) else None
        work = "to resume" if self.folder.last_checkpoint.exists() else "to train"
        return f"{work}, failed before" if record.status == "failed" else work


def plan_run(settings: S, data: PreparedData, study: Path) -> RunPlan[S]:
    folds, own = (data.folds, settings.left_out_fold or 0) if data.folds else ([data], 0)
    selections = [settings.select(fold) for fold in folds]
    images, selection = selections[own]
    for key in {key for _, each in selections for key in each}:
        # A level that rests on the images must not set a cross-validation's runs apart.
        found = {str(each[key]): each[key] for _, each in selections if key in each}
        selection[key] = key_of(sorted(found))[:8] if len(found) > 1 else found.popitem()[1]
    levels, data = settings.effective() | {"data.digest": data.digest} | selection, folds[own]
    parts = images["split"][images["selected"]].value_counts()
    record = RunRecord(
        settings=dict(sorted(levels.items())),
        data_settings=settings.data_description(data),
        source_digest=data.source_digest,
        held_out=HOLDOUT in data.test_sets,
        experiment=settings.experiment,
        outcome=settings.outcome or TASKS[settings.task].main_outcome,
        data_name=data.pool.name,
        synthetic=data.pool.synthetic,
        n_train=parts["train"],
        n_validation=parts["validation"],
        left_out=data.left_out,
    )
    folder = RunFolder(study / "runs" / run_name(levels))
    return RunPlan(settings, data, images, folder, record)
