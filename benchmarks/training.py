"""The loader and the training loop against their targets: `python -m benchmarks.training --data DIR`.

Both use LinkNet at the paper's settings, on the images of `isic_fullsize` above 5 megapixels.
"""

import argparse
import copy
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
from torch.utils.data import DataLoader

from benchmarks.plain import PlainSamples
from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.segmentation.datamodule import SegmentationDataModule
from lesion_agreement.segmentation.losses import segmentation_loss
from lesion_agreement.segmentation.module import SegmentationModule
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.segmentation.settings import Augmentation, LossSettings
from lesion_agreement.study.run_folder import RunFolder
from lesion_agreement.training.device import Device
from lesion_agreement.training.fit import fit
from lesion_agreement.training.settings import OptimizerSettings, TrainerSettings

BATCH_SIZE = 8
LOSS = LossSettings(jaccard_weight=8, jaccard="log_pooled")
ADAM = OptimizerSettings(name="adam", lr=0.003, weight_decay=0, schedule="constant")
AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def datamodule(
    data: Dataset, augmentation: Augmentation, steps: int, device: Device
) -> SegmentationDataModule:
    return SegmentationDataModule(
        data,
        data,
        conditioning="convex_hull",
        augmentation=augmentation,
        batch_size=BATCH_SIZE,
        steps_per_epoch=steps,
        seed=0,
        device=device,
    )


def samples_a_second(loader: Iterable[dict[str, torch.Tensor]]) -> float:
    started = time.perf_counter()
    return sum(len(batch["image"]) for batch in loader) / (time.perf_counter() - started)


def compare_loaders(data: Dataset) -> None:
    plain = DataLoader(PlainSamples(list(data.images["path"]), list(data.masks["path"])), BATCH_SIZE, True)
    baseline = max(samples_a_second(plain) for _ in range(2))
    print(f"Plain loader, one process: {1000 / baseline:.1f} ms a sample")
    for augmentation in ("paper", "standard"):
        ours = samples_a_second(datamodule(data, augmentation, 300, Device()).train_dataloader())
        print(f"Ours, augmentation={augmentation}: {1000 / ours:.2f} ms, {ours / baseline:.0f}x (target 50x)")


class RacedModule(SegmentationModule):
    """Runs an epoch of a bare loop before each of its own, so that both meet the same machine."""

    def __init__(self, batches: list[dict[str, torch.Tensor]], device: Device) -> None:
        super().__init__(Segmenter("linknet", "resnet18", 256), LOSS, ADAM, total_steps=1)
        self.chosen = device
        self.batches = [{name: values.to(device.type) for name, values in batch.items()} for batch in batches]
        rival = copy.deepcopy(self.network).to(device.type)
        self.bare = rival, torch.optim.Adam(rival.parameters(), ADAM.lr, fused=True)
        self.seconds: dict[str, list[float]] = {"bare": [], "ours": [], "rest": []}
        self.mark: float | None = None

    def lap(self, name: str) -> None:
        if self.chosen.type == "cuda":
            torch.cuda.synchronize()
        now = time.perf_counter()
        if self.mark:
            self.seconds[name].append(now - self.mark)
        self.mark = now

    def on_train_epoch_start(self) -> None:
        self.lap("rest")
        network, optimizer = self.bare
        dtype = AUTOCAST.get(self.chosen.precision)
        for batch in self.batches:
            with torch.autocast(self.chosen.type, dtype, enabled=dtype is not None):
                loss = segmentation_loss(network(batch["image"]), batch["mask"], LOSS)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        self.lap("bare")

    def on_validation_start(self) -> None:
        self.lap("ours")


def compare_epochs(data: Dataset, steps: int, epochs: int, scratch: Path) -> None:
    settings = TrainerSettings(max_epochs=epochs + 1)  # the first warms up
    device = Device.choose(settings)
    batches = datamodule(data, "paper", steps, device)
    module = RacedModule(list(batches.train_dataloader()), device)
    fit(module, batches, RunFolder(scratch), settings, device, seed=0)
    bare, ours = module.seconds["bare"][1:], module.seconds["ours"][1:]
    ratios = [own / rival for own, rival in zip(ours, bare, strict=True)]
    print(
        f"An epoch of {steps} steps ({device.describe()}): bare loop {median(bare):.2f} s, ours "
        f"{median(ours):.2f} s, {median(ratios):.3f}x (target 1.05x; {min(ratios):.3f} to {max(ratios):.3f})"
    )
    rest = median(module.seconds["rest"])
    print(f"Validating {len(data.images)} images and writing the checkpoints: {rest:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds isic_fullsize")
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        data = load_dataset(DataSettings(root=(arguments.data / "isic_fullsize",)), Path(scratch))
        megapixels = data.images["width"] * data.images["height"] / 1e6
        large = data.subset((megapixels > 5).to_numpy())
        print(f"{len(large.images)} images of {megapixels[megapixels > 5].mean():.1f} megapixels on average")
        compare_loaders(large)
        compare_epochs(large, arguments.steps, arguments.epochs, Path(scratch))


if __name__ == "__main__":
    main()
