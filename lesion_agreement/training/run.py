"""Carry out what is left of one run: train it, then score it."""

import inspect
import logging
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from omegaconf import OmegaConf
from pytorch_lightning.loggers import Logger

from lesion_agreement.data.splits.test_sets import HOLDOUT, OUT_OF_FOLD
from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import replacing
from lesion_agreement.process import environment
from lesion_agreement.runs.folder import RunRecord, TestSetRecord
from lesion_agreement.runs.own_parts import TARGET, build, located
from lesion_agreement.runs.plan import RunPlan, plan_run
from lesion_agreement.training.calibration import Calibration
from lesion_agreement.training.checkpoints import as_tensor
from lesion_agreement.training.device import Device
from lesion_agreement.training.fit import fit
from lesion_agreement.training.probes.features import FeatureSource
from lesion_agreement.training.task import Task, task_of

log = logging.getLogger(__name__)

_STAND_INS = "folds"
_NONE_UNSEEN = "An earlier model saw all images that could calibrate this run: no band, and no verdict is ok."
_RECORDED_PACKAGES = (
    *("lesion_agreement", "torch", "pytorch-lightning", "segmentation-models-pytorch", "timm"),
    *("albumentations", "numpy", "pillow", "scikit-image"),
)


def complete_run(plan: RunPlan) -> None:
    """Do only what the folder lacks. It waits while another process has the run."""
    device = Device.choose(plan.settings.trainer, plan.settings.data.num_workers)
    task = task_of(plan, device.type)
    with plan.folder.owned(), torch.random.fork_rng([0] if device.type == "cuda" else []):
        record = plan.record()
        if record.error:
            record.error = None
            plan.folder.write_record(record)
        try:
            if record.status != "trained":
                _begin(plan, record, device)
                record.best_epoch, record.val_score = _train(task, device)
                _calibrate(task, record)
                record.status = "trained"
                record.rows["metrics"] = len(plan.folder.read_table("metrics"))
                plan.folder.write_record(record)
            plan.folder.last_checkpoint.unlink(missing_ok=True)
            _score(task, record)
        except Exception as error:
            record = plan.record()
            record.error = str(error) or type(error).__name__
            record.status = "trained" if record.status == "trained" else "failed"
            with suppress(OSError):  # on a full disk, the first error is the one to report
                plan.folder.write_record(record)
            raise


def _begin(plan: RunPlan, record: RunRecord, device: Device) -> None:
    record.status, record.device = "unfinished", device.describe()
    record.versions = {"python": platform.python_version()} | {p: version(p) for p in _RECORDED_PACKAGES}
    with replacing(plan.folder.path / "config.yaml") as partial:
        OmegaConf.save(plan.settings.model_dump(mode="json"), partial)
    parts = [plan.images[["image_id", "split", "selected", "n_masks", "kappa"]]]
    for name in {HOLDOUT, OUT_OF_FOLD} & plan.data.test_sets.keys():
        tested = plan.data.test_sets[name].dataset
        rows = tested.images[["image_id", "n_masks"]]
        parts.append(rows.assign(split=name, selected=False, kappa=tested.kappas("none")))
    plan.folder.write_table("split", pd.concat(parts).sort_values("image_id"))
    record.rows = {"split": sum(map(len, parts))}
    plan.folder.write_record(record)
    n_validation = len(plan.part("validation").images)
    log.info("  %d training and %d validation images; %s", record.n_train, n_validation, record.device)


def _train(task: Task, device: Device) -> tuple[int, float | None]:
    plan, settings, seed = task.plan, task.settings, task.plan.stream_seed()
    torch.manual_seed(seed)
    shared: dict[str, Any] = {"batch_size": settings.data.batch_size, "num_workers": device.num_workers}
    shared |= {"steps_per_epoch": settings.trainer.steps_per_epoch, "seed": seed}
    if settings.model.is_probe:
        shared["features"] = FeatureSource(task.network.probe.encoder.to(device.type), settings.cached_views)
    datamodule = task.datamodule(plan.part("train"), plan.part("validation"), **shared)
    module, seen = task.module(datamodule), as_tensor(task.seen())
    if not datamodule.validation_rows:
        module.monitor = None

    def contents() -> dict[str, Any]:
        description = {"task": settings.task, "network": module.network.description, **task.facts(module)}
        return {"description": description, "seen": seen}

    callbacks = task.callbacks()
    with logging_to(settings.logger, plan.folder.path) as loggers:
        for logger in loggers:
            logger.log_hyperparams(plan.new_record.settings)
        return fit(
            module, datamodule, plan.folder, settings.trainer, device, seed, contents, callbacks, loggers
        )


@contextmanager
def logging_to(config: dict[str, Any] | None, run: Path) -> Iterator[list[Logger]]:
    """Make the logger that `config` describes. By default it writes in the run's folder, under its name."""
    if not config:
        yield []
        return
    # MLflow otherwise reports on its use to its makers, and refuses a plain folder.
    with environment(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true"):
        takes = inspect.signature(located(config.get(TARGET))).parameters
        ours = {key: value for key, value in (("save_dir", str(run)), ("run_name", run.name)) if key in takes}
        yield [build(ours | config)]


def _calibrate(task: Task, record: RunRecord) -> None:
    if task.plan.lacks_calibration(record):
        folds = _out_of_fold(task.plan)
        table = pd.concat(folds) if folds else task.calibration()
        if not (folds or len(task.calibration_images()[0].images)):
            log.warning("  %s", _NONE_UNSEEN)
        task.plan.folder.write_table("calibration", table)
        thresholds = task.least_confidence(table), task.familiarity()
        calibration = Calibration(table, task.settings.data.mask_size, *thresholds)
        calibration.store_in(task.plan.folder.best_checkpoint)
        record.rows["calibration"], record.has_thresholds = len(table), True
        task.plan.folder.write_record(record)
        shutil.rmtree(task.plan.folder.path / _STAND_INS, ignore_errors=True)


def _out_of_fold(plan: RunPlan) -> list[pd.DataFrame]:
    """Calibrate a run that learnt from every image, by networks like it that each leave a fold out."""
    settings, tables = plan.settings.model_copy(update={"logger": None}), []
    for number, data in enumerate(folds := plan.data.stand_ins):
        stand_in = plan_run(settings, data, plan.folder.path / _STAND_INS)
        if task_of(stand_in).calibration_images()[0].images.empty:
            continue
        log.info("  To calibrate, fold %d of %d is left out (calibrate=false skips).", number + 1, len(folds))
        taught = stand_in.images.eval("selected and split == 'train'")  # the fold chooses no epoch or style
        complete_run(replace(stand_in, images=stand_in.images.assign(selected=taught)))
        table = stand_in.folder.read_table("calibration")
        tables.append(table.assign(case=table["case"] * len(folds) + number))
    return tables


def _score(task: Task, record: RunRecord) -> None:
    plan, folder = task.plan, task.plan.folder
    unscored = plan.unscored(record)
    if (unscored or plan.lacks_calibration(record)) and not folder.best_checkpoint.exists():
        raise UserError(
            f"{folder.best_checkpoint} is gone. Restore it, or move the run out of the study to train anew."
        )
    _calibrate(task, record)
    for name in unscored:
        test = plan.data.test_sets[name]
        earlier = record.test_sets.get(name)
        if earlier and earlier.digest != test.dataset.digest:
            log.warning("  The files of test set %s have changed. Its scores are replaced.", name)
        asked = [*(earlier.conditionings if earlier else []), *plan.settings.scoring_conditionings()]
        conditionings = list(dict.fromkeys(asked))
        scored = task.score(name, test.dataset, conditionings)
        tested = TestSetRecord(
            digest=test.dataset.digest,
            truth_digest=test.dataset.truth_digest,
            n_images=len(test.dataset.images),
            synthetic=test.dataset.synthetic,
            conditionings=conditionings,
            examples=scored.examples,
            left_out=test.left_out,
            overlapping=list(test.overlapping),
        )
        folder.store_scores(record, name, tested, scored.tables)
        log.info("  %s%s: %s", name, " (synthetic)" if test.dataset.synthetic else "", scored.headline)
