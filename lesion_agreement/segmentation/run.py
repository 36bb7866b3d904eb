"""Carry out what is left of one run: train it, then score it."""

import logging
import platform
from importlib.metadata import version

import pandas as pd
import torch
from omegaconf import OmegaConf

from lesion_agreement.atomic import replacing
from lesion_agreement.data.preparation import HOLDOUT
from lesion_agreement.errors import UserError
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import build_network, load_network
from lesion_agreement.segmentation.plan import RunPlan
from lesion_agreement.segmentation.testing import count_test_set, save_examples
from lesion_agreement.study.run_folder import RunRecord, TestSetRecord
from lesion_agreement.training.device import Device
from lesion_agreement.training.fit import fit, make_loggers
from lesion_agreement.training.ownership import owning

log = logging.getLogger(__name__)

_RECORDED_PACKAGES = (
    *("lesion_agreement", "torch", "pytorch-lightning", "segmentation-models-pytorch", "timm"),
    *("albumentations", "numpy", "pillow", "scikit-image"),
)


def complete_run(plan: RunPlan) -> RunRecord:
    """Do only what the folder lacks. Raises `RunBusyError` while another process has the run."""
    device = Device.choose(plan.settings.trainer, plan.settings.data.num_workers)
    with owning(plan.folder):
        record = plan.record()
        if record.error:
            record.error = None
            plan.folder.write_record(record)
        try:
            if record.status != "trained":
                _begin(plan, record, device)
                record.best_epoch, record.val_jaccard = _train(plan, device)
                record.status = "trained"
                plan.folder.write_record(record)
            plan.folder.last_checkpoint.unlink(missing_ok=True)
            _score(plan, record, device)
        except Exception as error:
            record = plan.record()
            record.error = str(error) or type(error).__name__
            record.status = "trained" if record.status == "trained" else "failed"
            plan.folder.write_record(record)
            raise
    return record


def _begin(plan: RunPlan, record: RunRecord, device: Device) -> None:
    record.status, record.device = "unfinished", device.describe()
    record.versions = {"python": platform.python_version()} | {p: version(p) for p in _RECORDED_PACKAGES}
    with replacing(plan.folder.path / "config.yaml") as partial:
        OmegaConf.save(plan.settings.model_dump(mode="json"), partial)
    parts = [plan.images[["image_id", "split", "selected", "n_masks", "kappa"]]]
    if holdout := plan.data.test_sets.get(HOLDOUT):
        held_out = holdout.dataset.images[["image_id", "n_masks"]]
        parts.append(held_out.assign(split=HOLDOUT, selected=False, kappa=holdout.dataset.kappas("none")))
    plan.folder.write_table("split", pd.concat(parts).sort_values("image_id"))
    plan.folder.write_record(record)
    log.info("  %d training and %d validation images; %s", record.n_train, record.n_validation, record.device)


def _train(plan: RunPlan, device: Device) -> tuple[int, float]:
    settings, images, seed = plan.settings, plan.images, plan.stream_seed()
    training, validation = (
        plan.data.pool.subset((images["selected"] & (images["split"] == part)).to_numpy())
        for part in ("train", "validation")
    )
    datamodule = SegmentationDataModule(
        training,
        validation,
        conditioning=settings.conditioning,
        augmentation=settings.augmentation,
        batch_size=settings.data.batch_size,
        steps_per_epoch=settings.trainer.steps_per_epoch,
        seed=seed,
        device=device,
    )
    torch.manual_seed(seed)
    network = build_network(settings.model, settings.data.size)
    total_steps = settings.trainer.max_epochs * datamodule.steps_per_epoch
    module = SegmentationModule(network, settings.loss, settings.applied_optimizer(), total_steps)
    loggers = make_loggers(settings.logger, plan.folder.path)
    return fit(module, datamodule, plan.folder, settings.trainer, device, seed, loggers)


def _score(plan: RunPlan, record: RunRecord, device: Device) -> None:
    if not (unscored := plan.unscored(record)):
        return
    folder = plan.folder
    if not folder.best_checkpoint.exists():
        raise UserError(
            f"{folder.best_checkpoint} is gone. Restore it, or delete the run's folder to train anew."
        )
    network = load_network(folder.best_checkpoint).to(device.type)
    tables = (
        dict(list(folder.read_table("counts").groupby("test_set", sort=False))) if record.test_sets else {}
    )
    for name in unscored:
        test = plan.data.test_sets[name]
        earlier = record.test_sets.get(name)
        if earlier and earlier.digest != test.dataset.digest:
            log.warning("  The files of test set %s have changed. Its scores are replaced.", name)
            # Until both files are written, the record must not vouch for either version.
            del record.test_sets[name]
            folder.write_record(record)
        conditionings = list(
            dict.fromkeys([*(earlier.conditionings if earlier else []), *plan.settings.test_conditionings])
        )
        counts = tables[name] = count_test_set(network, name, test.dataset, conditionings)
        record.test_sets[name] = TestSetRecord(
            digest=test.dataset.digest,
            n_images=len(test.dataset.images),
            synthetic=test.dataset.synthetic,
            conditionings=conditionings,
            examples=save_examples(network, name, test.dataset, counts, folder),
            left_out=test.left_out,
        )
        folder.write_table("counts", pd.concat(tables[scored] for scored in record.test_sets))
        folder.write_record(record)
        means = image_scores(counts).groupby("test_conditioning", sort=False)["jaccard"].mean()
        shown = ", ".join(f"{conditioning} {mean:.4f}" for conditioning, mean in means.items())
        log.info("  Jaccard on %s%s: %s", name, " (synthetic)" if test.dataset.synthetic else "", shown)
