"""`make bench-gpu`: check and time the GPU path. It needs no data, weights or network."""

import argparse
import copy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from torch.nn.functional import cosine_similarity
from torch.nn.utils import parameters_to_vector

from benchmarks import loops
from benchmarks.loops import Epoch, now, our_batches, our_epoch, our_loader, plain_batches, plain_step
from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.data.targets import LESION
from lesion_agreement.runs.trainer_settings import TrainerSettings
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.tasks import TASKS
from lesion_agreement.training.device import Device

PARTS = ("precision", "tasks", "epoch", "study")
FULL_SIZE = (3008, 2256)  # 6.8 megapixels
# Less is More's training and validation images, for `all` and for `best`.
STUDY_PARTS = ((1786, 447), (1449, 359))
RUNS_OF_A_CELL, EPOCHS, VIEWS = 15, 100, 4


def full_size_lesions(scratch: Path) -> Dataset:
    """Demo lesions enlarged, with the grain that makes a photograph slow to decode."""
    demo = load_dataset(DataSettings(root=(demo_data(scratch).root,)), scratch)
    pixels, masks, random = demo.pixels(), demo.conditioned("none"), np.random.default_rng(0)
    for kind in ("images", "masks"):
        (scratch / "large" / kind).mkdir(parents=True)
    for row in range(10):
        image = cv2.resize(pixels[row][..., ::-1], FULL_SIZE, interpolation=cv2.INTER_CUBIC)
        mask = cv2.resize(255 * masks[demo.images["first_mask"][row]].view(np.uint8), FULL_SIZE) > 127
        grainy = cv2.add(image, random.integers(6, size=image.shape, dtype=np.uint8))
        cv2.imwrite(str(scratch / "large" / "images" / f"{row}.jpg"), grainy, [cv2.IMWRITE_JPEG_QUALITY, 85])
        cv2.imwrite(str(scratch / "large" / "masks" / f"{row}.png"), 255 * mask.view(np.uint8))
    return load_dataset(DataSettings(root=(scratch / "large",)), scratch)


def check_precision(data: Dataset, device: Device) -> bool:
    """Loss, mask and gradient of a briefly trained LinkNet, against float32 without TF32."""
    batches, dtype = our_batches(data), torch.float16 if device.precision == "16-mixed" else torch.bfloat16
    torch.manual_seed(0)
    trained = Segmenter("linknet", "resnet18", loops.SIZE).to(device.type)
    optimizer = torch.optim.Adam(trained.parameters())

    def outcome(network: Segmenter, step: int, mixed: bool) -> tuple[float, torch.Tensor, torch.Tensor]:
        batch = {name: values.to(device.type) for name, values in batches[step].items()}
        with torch.autocast(device.type, dtype, enabled=mixed):
            logits = network(batch["image"])
            loss = loops.LOSS(logits[:, None], batch["mask"][:, None] / LESION)
        network.zero_grad()
        loss.backward()
        gradients = [weights.grad.contiguous() for weights in network.parameters()]
        return loss.item(), logits > 0, parameters_to_vector(gradients)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for step in range(30):
            outcome(trained, step, mixed=False)
            optimizer.step()
        exact, mixed = (outcome(copy.deepcopy(trained), 30, mixed) for mixed in (False, True))
    error, same = abs(mixed[0] / exact[0] - 1), (mixed[1] == exact[1]).float().mean().item()
    cosine = cosine_similarity(mixed[2], exact[2], dim=0).item()
    print(f"Mixed precision against float32: loss {error:.2%} off, {same:.2%} of pixels equal, ", end="")
    print(f"gradients at a cosine of {cosine:.4f}")
    return error < 0.01 and same > 0.99 and cosine > 0.95


def check_tasks(scratch: Path) -> bool:
    """Every task through the real command, with and without CUDA graphs, side by side."""
    small = ["model.pretrained=false", "trainer.max_epochs=2", "trainer.steps_per_epoch=8"]
    command = [sys.executable, "-m", "lesion_agreement.train", *small, "data.num_workers=2"]
    command.append(f"cache_dir={scratch}")
    cases = [f"task={task} trainer.cuda_graphs={on}" for task in TASKS for on in ("false", "true")]
    running = {
        keys: subprocess.Popen(
            [*command, *keys.split(), f"output_dir={scratch}/study{number}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for number, keys in enumerate(cases)
    }
    passed = True
    for keys, process in running.items():
        output = process.communicate()[0]
        works = process.returncode == 0 and "skipping cudagraphs" not in output
        print(f"{keys}: {'trains and scores' if works else output}")
        passed &= works
    return passed


def time_epochs(data: Dataset, device: Device, variants: list[dict[str, bool]], steps: int) -> None:
    plain = plain_step(plain_batches(data, steps // 4, workers=8), device.type)
    batches = our_batches(data)
    held = [{name: values.to(device.type) for name, values in batches[at].items()} for at in range(steps)]
    eager = plain_step(held, device.type)
    loader = our_loader(data, 4 * steps, device.num_workers)
    list(zip(range(steps), loader, strict=False))  # starts the workers
    started = now()
    loading = sum(1 for _ in loader) ** -1 * (now() - started)
    del loader, held
    print("A LinkNet step at the paper's settings (targets: 20x the first, 2x the second):")
    print(f"  plain baseline, 8 workers       {1000 * plain:7.2f} ms")
    print(f"  float32 loop, batches in memory {1000 * eager:7.2f} ms")
    print(f"  our loader alone, {device.num_workers} workers     {1000 * loading:7.2f} ms")
    for variant in variants:
        ours = our_epoch(data, "linknet", steps, **variant)
        ratios = f"{plain / ours.step:.1f}x and {eager / ours.step:.2f}x"
        print(f"  ours, {_named(variant)}: {1000 * ours.step:.2f} ms, {ratios}; start {ours.warm_up:.0f} s")


def estimate_study(data: Dataset, variants: list[dict[str, bool]], steps: int) -> None:
    print("The 60 trainings of Less is More (goal: under 10 hours):")
    validated = STUDY_PARTS[0][1]
    for variant in variants:
        epochs = {model: our_epoch(data, model, steps, 2, validated, **variant) for model in loops.ENCODERS}
        details = "; ".join(
            f"{model} {1000 * epoch.step:.1f} ms a step and {epoch.rest:.1f} s after an epoch"
            for model, epoch in epochs.items()
        )
        print(f"  {_named(variant)}: {sum(map(_hours, epochs.values())):.1f} hours ({details})")


def _hours(epoch: Epoch) -> float:
    seconds = sum(images * VIEWS / loops.BATCH_SIZE * epoch.step + epoch.rest for images, _ in STUDY_PARTS)
    return RUNS_OF_A_CELL * EPOCHS * seconds / 3600


def _named(variant: dict[str, bool]) -> str:
    return " ".join(f"trainer.{key}={str(value).lower()}" for key, value in variant.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--no-compile", action="store_true", help="leave out the rows that take minutes")
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no CUDA GPU here.")
    device = Device.choose(TrainerSettings(max_epochs=1))
    print(f"{device.describe()}, torch {torch.__version__}")
    variants = [
        {"compile": False},
        *([] if arguments.no_compile else [{"compile": True}, {"cuda_graphs": True}]),
    ]
    passed = True
    with TemporaryDirectory() as scratch:
        data = full_size_lesions(Path(scratch))
        if "precision" in arguments.parts:
            passed &= check_precision(data, device)
        if "tasks" in arguments.parts:
            passed &= check_tasks(Path(scratch))
        if "epoch" in arguments.parts:
            time_epochs(data, device, variants, arguments.steps)
        if "study" in arguments.parts:
            estimate_study(data, variants, arguments.steps)
    if not passed:
        sys.exit("A check failed.")


if __name__ == "__main__":
    main()
