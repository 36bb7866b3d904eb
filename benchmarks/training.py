"""The loader and an epoch against their peers: `python -m benchmarks.training --data DIR`.

Both use the paper's settings, on the images of `isic_fullsize` above 5 megapixels.
"""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import monai.data
import psutil
import torch
from monai import transforms as mt
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.loops import BATCH_SIZE, SIZE, our_epoch, our_loader, plain_batches, plain_step
from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.segmentation.settings import Augmentation
from lesion_agreement.training.module import Batch

BOTH = ["image", "mask"]
LOADED_STEPS = 60


def colour(sample: Batch) -> Batch:
    image = sample["image"]
    return sample | {"image": torch.lerp(image.mean(0, keepdim=True), image, 0.5)}


def monai_transform(augmentation: Augmentation) -> mt.Compose:
    """MONAI cannot change saturation or hue. It gets a plain blend for one, and is spared the other."""
    cached = [
        mt.LoadImaged(BOTH, ensure_channel_first=True),
        mt.Resized(BOTH, (SIZE, SIZE), mode=("area", "nearest")),
        mt.EnsureTyped(BOTH, track_meta=False),  # its fastest form
    ]
    contrast = mt.RandScaleIntensityFixedMeand("image", factors=(-0.6, -0.4), prob=1)
    if augmentation == "paper":
        noise = mt.RandGaussianNoised("image", prob=1, std=2)
        return mt.Compose([*cached, mt.OneOf([mt.Identityd("image"), noise, contrast, colour])])
    affine = mt.RandAffined(
        BOTH, (SIZE, SIZE), 0.9, 0.8, None, (25, 25), (0.5, 0.5), ("bilinear", "nearest"), "border", True
    )
    turns = [mt.RandFlipd(BOTH, 0.5, 0), mt.RandRotate90d(BOTH, 0.75)]
    return mt.Compose([*cached, *turns, affine, mt.RandScaleIntensityd("image", 0.3, 0.9), contrast, colour])


def ms_a_sample(loader: Iterable[Batch]) -> float:
    """The best of three passes, of which the first fills any cache."""

    def one_pass() -> float:
        started = time.perf_counter()
        return 1000 / sum(len(batch["image"]) for batch in loader) * (time.perf_counter() - started)

    return min(one_pass() for _ in range(3))


def compare_loaders(data: Dataset, scratch: Path) -> None:
    files = [
        dict(zip(BOTH, pair, strict=True)) for pair in zip(data.images.path, data.masks.path, strict=True)
    ]
    order = RandomSampler(files, num_samples=LOADED_STEPS * BATCH_SIZE)
    monai.data.set_track_meta(False)
    print("A training sample after the first pass, one process (target: 4x the faster):")
    for augmentation in ("paper", "standard"):
        transform = monai_transform(augmentation)
        peers = {
            "CacheDataset": monai.data.CacheDataset(files, transform, progress=False, copy_cache=False),
            "PersistentDataset": monai.data.PersistentDataset(files, transform, scratch / augmentation),
        }
        theirs = {
            name: ms_a_sample(DataLoader(peer, BATCH_SIZE, sampler=order)) for name, peer in peers.items()
        }
        ours = ms_a_sample(our_loader(data, LOADED_STEPS, augmentation=augmentation))
        shown = ", ".join(f"{name} {ms:.2f} ms" for name, ms in theirs.items())
        print(
            f"  augmentation={augmentation}: {shown}; ours {ours:.2f} ms, {min(theirs.values()) / ours:.1f}x"
        )


def show_sharing(data: Dataset) -> None:
    loader = our_loader(data, LOADED_STEPS, workers=2)
    ms_a_sample(loader)
    maps = [
        each
        for worker in psutil.Process().children()
        for each in worker.memory_maps()
        if each.path.endswith(".shard")
    ]
    shared, own = sum(m.shared_clean + m.shared_dirty for m in maps), sum(m.anonymous for m in maps)
    print(
        f"  Two workers map {shared / 1e6:.1f} MB of the cache as shared pages, and copy {own / 1e6:.1f} MB."
    )


def compare_epochs(data: Dataset, steps: int) -> None:
    plain = {workers: plain_step(plain_batches(data, steps, workers), "cpu") for workers in (0, 1, 2)}
    shown = ", ".join(f"{seconds:.2f} s with {workers} workers" for workers, seconds in plain.items())
    print(f"A LinkNet step on the CPU (target: 1.6x). Plain baseline: {shown}")
    for precision in ("auto", "32-true"):
        ours = our_epoch(data, steps, epochs=1, accelerator="cpu", precision=precision)
        print(f"  trainer.precision={precision}: {ours.step:.2f} s, {min(plain.values()) / ours.step:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds isic_fullsize")
    parser.add_argument("--steps", type=int, default=10)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        data = load_dataset(DataSettings(root=(arguments.data / "isic_fullsize",)), Path(scratch))
        megapixels = data.images["width"] * data.images["height"] / 1e6
        large = data.subset((megapixels > 5).to_numpy())
        print(f"{len(large.images)} images of {megapixels[megapixels > 5].mean():.1f} megapixels on average")
        compare_loaders(large, Path(scratch))
        show_sharing(large)
        if arguments.steps:
            compare_epochs(large, arguments.steps)


if __name__ == "__main__":
    main()
