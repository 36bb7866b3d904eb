"""Training at the paper's settings, timed: through the product's own loop, and through a plain one."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.plain import PlainSamples
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.runs.trainer_settings import OptimizerSettings, TrainerSettings
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.losses import segmentation_loss
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.segmentation.settings import Augmentation
from lesion_agreement.training.batches import Batch
from lesion_agreement.training.device import Device
from lesion_agreement.training.fit import fit

BATCH_SIZE, SIZE = 8, 256
LOSS = partial(segmentation_loss, jaccard_weight=8, jaccard="log_pooled")
ADAM = OptimizerSettings(name="adam", lr=0.003, weight_decay=0, schedule="constant")


class Epoch(NamedTuple):
    """Seconds."""

    step: float
    warm_up: float  # what the first epoch takes more


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Clock(Callback):
    """Adds to `metrics.csv` when each epoch began. The column `seconds` leaves out writing `last.ckpt`."""

    def __init__(self) -> None:
        self.made = time.perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.log("began", time.perf_counter() - self.made)


def our_batches(
    data: Dataset, augmentation: Augmentation = "paper", **batching: int
) -> SegmentationDataModule:
    """One batch of the same images validates."""
    few = data.subset(data.images.index < BATCH_SIZE)
    keys = {"augmentation": augmentation, "conditioning": "convex_hull", "batch_size": BATCH_SIZE}
    return SegmentationDataModule(data, few, **keys, **batching)


def our_loader(
    data: Dataset, steps: int, workers: int = 0, augmentation: Augmentation = "paper"
) -> DataLoader:
    return our_batches(data, augmentation, steps_per_epoch=steps, num_workers=workers).train_dataloader()


def plain_batches(data: Dataset, steps: int, workers: int) -> DataLoader:
    samples = PlainSamples(list(data.images["path"]), list(data.masks["path"]))
    order = RandomSampler(samples, num_samples=steps * BATCH_SIZE)
    return DataLoader(samples, BATCH_SIZE, sampler=order, num_workers=workers)


class _Stopwatch(SegmentationModule):
    def __init__(self) -> None:
        super().__init__(Segmenter("linknet", "resnet18", SIZE), LOSS, ADAM)
        self.starts: list[float] = []
        self.ends: list[float] = []

    def on_train_epoch_start(self) -> None:
        self.starts.append(now())

    def on_validation_start(self) -> None:
        self.ends.append(now())


def our_epoch(data: Dataset, steps: int, epochs: int = 3, **trainer: object) -> Epoch:
    """Medians over `epochs`, after one that warms up."""
    settings = TrainerSettings.model_validate({"max_epochs": epochs + 1, **trainer})
    device, module = Device.choose(settings), _Stopwatch()
    batches = our_batches(data, steps_per_epoch=steps, num_workers=device.num_workers)
    with TemporaryDirectory() as scratch:
        fit(module, batches, RunFolder(Path(scratch)), settings, device, seed=0)
    first, *later = (end - start for start, end in zip(module.starts, module.ends, strict=True))
    return Epoch(median(later) / steps, first - median(later))


def plain_step(batches: Iterable[Batch], device: str) -> float:
    """Seconds a step of LinkNet in an ordinary float32 loop, after three that warm up."""
    torch.backends.cudnn.benchmark = True
    network = Segmenter("linknet", "resnet18", SIZE).to(device)
    optimizer = torch.optim.Adam(network.parameters(), ADAM.lr)

    def step(batch: Batch) -> None:
        loss = LOSS(network(batch["image"].to(device))[:, None], batch["mask"].to(device)[:, None] > 0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    noise = torch.randint(256, (BATCH_SIZE, SIZE, SIZE, 3), dtype=torch.uint8)
    for _ in range(3):
        step({"image": noise, "mask": noise[..., 0] > 127})
    started = now()
    steps = len([step(batch) for batch in batches])
    return (now() - started) / steps
