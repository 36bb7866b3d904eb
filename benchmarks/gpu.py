"""`make bench-gpu`: check and time the GPU path. It needs no data, weights or network."""

import argparse
import copy
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity
from torch.nn.utils import parameters_to_vector

from benchmarks import loops
from benchmarks.loops import now, our_batches, our_epoch, our_loader, plain_batches, plain_step
from benchmarks.processes import timed_command
from benchmarks.scale import write_lesions
from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.runs.trainer_settings import TrainerSettings
from lesion_agreement.segmentation.networks import Segmenter
from lesion_agreement.segmentation.targets import LESION
from lesion_agreement.tasks import TASKS
from lesion_agreement.training.batches import on_device
from lesion_agreement.training.device import Device

PARTS = ("precision", "tasks", "uses", "epoch", "recipes", "study")
FULL_SIZE = (3008, 2256)  # 6.8 megapixels
FIRST_LOSS_SCALE = 2.0**16  # as Lightning's
# Less is More: its images with several masks, the share of them that `best` keeps, and its test images.
STUDY_IMAGES, BEST_SHARE, TEST_IMAGES = 2233, 1808 / 2233, 3500
STUDY_MODELS, RUNS_OF_A_MODEL, STUDY_EPOCHS = ("linknet", "deeplab"), 30, 100
AT_ONCE = 4  # processes on the card, as with jobs=auto
TIMED_EPOCHS = 4
_OUTLINED = 20  # of the photographs for `annotate`
TIMED = (
    *("model.pretrained=false", f"trainer.max_epochs={TIMED_EPOCHS}"),
    "+callbacks.clock._target_=benchmarks.loops.Clock",
)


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


def check_precision(data: Dataset, device: str, dtype: torch.dtype, steps: int = 30) -> bool:
    """Loss, mask and gradient of a briefly trained LinkNet, against float32 without TF32."""
    batches = our_batches(data)
    torch.manual_seed(0)
    trained = Segmenter("linknet", "resnet18", data.size).to(device)
    optimizer = torch.optim.Adam(trained.parameters())

    def outcome(network: Segmenter, step: int, mixed: bool, scale: float = 1) -> tuple[float, Tensor, Tensor]:
        batch = on_device(batches.batch_at(step), device)
        with torch.autocast(device, dtype, enabled=mixed):
            logits = network(batch["image"])
            loss = loops.LOSS(logits[:, None], batch["mask"][:, None] / LESION)
        network.zero_grad()
        (scale * loss).backward()
        gradient = parameters_to_vector([weights.grad.contiguous() for weights in network.parameters()])
        if scale > 1 and not gradient.isfinite().all():  # a loss scaler backs off in this way
            return outcome(network, step, mixed, scale / 2)
        return loss.item(), logits > 0, gradient / scale

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for step in range(steps):
            outcome(trained, step, mixed=False)
            optimizer.step()
        exact = outcome(copy.deepcopy(trained), steps, mixed=False)
        # Unscaled, the small gradients would vanish in float16.
        mixed = outcome(trained, steps, True, FIRST_LOSS_SCALE if dtype == torch.float16 else 1)
    error, same = abs(mixed[0] / exact[0] - 1), (mixed[1] == exact[1]).float().mean().item()
    cosine = cosine_similarity(mixed[2], exact[2], dim=0).item()
    print(f"{dtype} against float32: loss {error:.2%} off, {same:.2%} of pixels equal, ", end="")
    print(f"gradients at a cosine of {cosine:.4f}")
    return error < 0.01 and same > 0.99 and cosine > 0.95


def check_tasks(scratch: Path) -> bool:
    """Through the real commands: every task with and without CUDA graphs, the probes, and two jobs."""
    small = "model.pretrained=false trainer.max_epochs=2 trainer.steps_per_epoch=8"
    cases = [f"train task={task} trainer.cuda_graphs={on}" for on in ("true", "false") for task in TASKS]
    cases += [f"train task={task} recipe=probe" for task in TASKS if task != "synthesis"]
    cases += ["train model.outlines=3 trainer.precision=16-mixed", "suspects folds=2"]

    def works(case: str) -> bool:
        study = scratch / case.replace(" ", "_").replace("=", "-").replace(",", "-")
        command, *keys = [*case.split(), *small.split(), f"cache_dir={scratch}", f"output_dir={study}"]
        ran = subprocess.run(
            [sys.executable, "-m", f"lesion_agreement.{command}", *keys],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        passed = ran.returncode == 0 and "skipping cudagraphs" not in ran.stdout
        print(f"{case}: {'works' if passed else ran.stdout}", flush=True)
        return passed

    with ThreadPoolExecutor(AT_ONCE) as pool:
        passed = list(pool.map(works, cases))
    return works("train seed=0,1 jobs=2") and all(passed)


def check_uses(scratch: Path, count: int = 400, keys: Sequence[str] = ()) -> bool:
    """Predict with each task's probe, on the card and on the CPU, and draft a round of `annotate`."""
    root = write_lesions(count, scratch / "photographs")
    for mask in sorted((root / "targets").iterdir())[2 * _OUTLINED :]:
        mask.unlink()
    few = sorted((root / "inputs").iterdir())[:10]
    short = "recipe=probe", "model.pretrained=false", "trainer.max_epochs=2", f"cache_dir={scratch}", *keys

    def agrees(task: str) -> bool:
        study = scratch / f"used_{task}"
        timed_command(f"{task}, train", "train", f"task={task}", *short, f"output_dir={study}")
        tables = []
        for accelerator, images in ("auto", root / "inputs"), ("cpu", ",".join(map(str, few))):
            own = f"checkpoint={study}", f"images=[{images}]", f"output_dir={study / accelerator}"
            timed_command(f"{task}, predict on {accelerator}", "predict", *own, f"accelerator={accelerator}")
            verdicts = pd.read_csv(study / accelerator / "verdicts.csv", index_col="image_id")
            tables.append(verdicts[["confidence", "unfamiliarity"]])
        gaps = (tables[0] - tables[1]).abs().max()
        print(f"    {task}: off by at most {gaps.round(5).to_dict()}", flush=True)
        return bool((gaps < 0.02).all())

    with ThreadPoolExecutor(AT_ONCE) as pool:
        passed = pool.map(agrees, [task for task in TASKS if task != "synthesis"])
        timed_command("annotate", "annotate", f"data.root={root}", *short, f"output_dir={scratch / 'rounds'}")
        return all(passed)


def time_epochs(data: Dataset, device: Device, variants: list[dict[str, bool]], steps: int) -> None:
    plain = plain_step(plain_batches(data, steps // 4, workers=8), device.type)
    batches = our_batches(data)
    held = [on_device(batches.batch_at(step), device.type) for step in range(steps)]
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
        ours = our_epoch(data, steps, **variant)
        ratios = f"{plain / ours.step:.1f}x and {eager / ours.step:.2f}x"
        print(f"  ours, {_named(variant)}: {1000 * ours.step:.2f} ms, {ratios}; start {ours.warm_up:.0f} s")


def epoch_seconds(study: Path) -> float:
    """The median time from one epoch's start to the next one's, without the first epoch, which warms up."""
    starts = [run.read_table("metrics")["began"] for run in run_folders(study)]
    return pd.concat([began[1:].diff() for began in starts]).median()


def time_recipes(scratch: Path, steps: int, keys: Sequence[str] = ()) -> None:
    """Time each task's `recipe=default` on the demo lesions, one run at a time."""
    print(f"recipe=default, in epochs of {steps} steps with their validation and checkpoints:")
    for task in TASKS:
        study = scratch / f"default_{task}"
        own = f"task={task}", "recipe=default", f"trainer.steps_per_epoch={steps}"
        timed_command(task, "train", *own, *TIMED, f"cache_dir={scratch}", f"output_dir={study}", *keys)
        print(f"    {1000 * epoch_seconds(study) / steps:.1f} ms a step")


def estimate_study(
    scratch: Path,
    keys: Sequence[str] = (),
    jobs: int = AT_ONCE,
    images: int = STUDY_IMAGES,
    test_images: int = TEST_IMAGES,
) -> float:
    """Estimate the study's hours from a short command for each model, with `jobs` runs side by side.

    The command's wall time, which has its start and its scoring, is extended by the missing epochs.
    """
    whole = write_lesions(images + test_images, scratch / "lesions")
    for part, numbers in {"pool": range(images), "test": range(images, images + test_images)}.items():
        rows = [
            f"inputs/synthetic{number:06}.jpg,targets/synthetic{number:06}_segmentation_{mask}.png"
            for number in numbers
            for mask in range(2 if part == "pool" else 1)
        ]
        (whole / f"{part}.csv").write_text("\n".join(["image,mask", *rows]))
    design = "experiment=less_is_more", "training_set=all", "conditioning=none", f"seed=range({jobs})"
    data = f"data.root={whole / 'pool.csv'}", f"+test_sets.test={whole / 'test.csv'}", "data.overlap=keep"
    shared = *design, *data, *TIMED, f"cache_dir={scratch}", f"jobs={jobs}", *keys

    print(f"Less is More, from {jobs} runs at once of {TIMED_EPOCHS} epochs on generated images:")
    seconds = timed_command(
        "the cache", "train", *shared, f"output_dir={scratch / 'dry'}", "dry_run=true"
    ).wall
    missing_epochs = STUDY_EPOCHS * (1 + BEST_SHARE) / 2 - TIMED_EPOCHS  # half of the runs train on `best`
    for model in STUDY_MODELS:
        wall = timed_command(model, "train", *shared, f"model={model}", f"output_dir={scratch / model}").wall
        epoch = epoch_seconds(scratch / model)
        own = RUNS_OF_A_MODEL / jobs * (wall + missing_epochs * epoch)
        print(f"    {epoch:.1f} s an epoch, and {own / 3600:.2f} hours for {RUNS_OF_A_MODEL} runs")
        seconds += own
    print(f"  {seconds / 3600:.1f} hours in all (goal: 10)")
    return seconds / 3600


def _named(variant: dict[str, bool]) -> str:
    return " ".join(f"trainer.{key}={str(value).lower()}" for key, value in variant.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--no-compile", action="store_true", help="leave out the rows that take minutes")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=AT_ONCE, help="of the study; a small card holds fewer")
    parser.add_argument(
        "keys", nargs="*", help="of the recipes and the study, such as trainer.cuda_graphs=true"
    )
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
            for dtype in {
                torch.float16,
                torch.bfloat16 if device.precision == "bf16-mixed" else torch.float16,
            }:
                passed &= check_precision(data, device.type, dtype)
        if "tasks" in arguments.parts:
            passed &= check_tasks(Path(scratch))
        if "uses" in arguments.parts:
            passed &= check_uses(Path(scratch))
        if "epoch" in arguments.parts:
            time_epochs(data, device, variants, arguments.steps)
        if "recipes" in arguments.parts:
            time_recipes(Path(scratch), arguments.steps, arguments.keys)
        if "study" in arguments.parts:
            estimate_study(Path(scratch), arguments.keys, arguments.jobs)
    if not passed:
        sys.exit("A check failed.")


if __name__ == "__main__":
    main()
