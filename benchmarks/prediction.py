"""`predict` against a plain loop: `python -m benchmarks.prediction --checkpoint RUN --images DIR`.

Both go from JPEG files to written masks with the same network, on the CPU, free to use every core.
"In process" starts with the network loaded. "Whole command" includes starting Python and the imports.
"""

import argparse
import os
import shutil
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from benchmarks.processes import timed, timed_command
from lesion_agreement.segmentation.networks import Segmenter, load_network

TARGET_SPEEDUP, TARGET_JACCARD = 2, 0.002


@torch.inference_mode()
def plain_loop(network: Segmenter, images: Path, output: Path) -> None:
    output.mkdir()
    size = network.description["size"]
    for path in sorted(images.iterdir()):
        image = Image.open(path).convert("RGB")
        logits = network(torch.from_numpy(np.array(image.resize((size, size))))[None])
        logits = torch.nn.functional.interpolate(logits[None], image.size[::-1], mode="bilinear")[0, 0]
        Image.fromarray((logits > 0).numpy().astype(np.uint8) * 255).save(
            output / f"{path.stem}_segmentation.png"
        )


def jaccard(first: Path, second: Path) -> float:
    one, other = (np.asarray(Image.open(path).convert("L")) > 128 for path in (first, second))
    union = np.count_nonzero(one | other)
    return np.count_nonzero(one & other) / union if union else 1.0


def race(title: str, ways: dict[str, Callable[[Path], object]], scratch: Path, repeats: int) -> None:
    """Take turns, so that a busy moment costs both alike. The last masks stay in `scratch / name`."""
    seconds: dict[str, list[np.ndarray]] = {name: [] for name in ways}
    for _ in range(repeats):
        for name, way in ways.items():
            shutil.rmtree(scratch / name, ignore_errors=True)
            start = clocks()
            way(scratch / name)
            seconds[name].append(clocks() - start)
    medians = (np.median(seconds[name], axis=0) for name in ("plain", "predict"))
    for clock, plain, ours in zip(("wall", "CPU"), *medians, strict=True):
        print(f"{title}, {clock} time: plain {plain:.2f} s, predict {ours:.2f} s, {plain / ours:.2f}x")


def clocks() -> np.ndarray:
    """Wall seconds, and CPU seconds with those of child processes."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def compare(originals: list[Path], scratch: Path, truth: Path | None) -> None:
    names = [f"{path.stem}_segmentation.png" for path in originals]
    plain, ours = (
        [scratch / way / f"{n}-{name}" for n, name in enumerate(names)] for way in ("plain", "predict")
    )
    between = list(map(jaccard, plain, ours))
    print(f"Jaccard between the two: mean {np.mean(between):.4f}, least {min(between):.4f}")
    if truth:
        scores = [
            np.mean(list(map(jaccard, masks, (truth / name for name in names)))) for masks in (plain, ours)
        ]
        print(f"Jaccard with the truth: plain {scores[0]:.4f}, predict {scores[1]:.4f}")
    print(f"Targets: {TARGET_SPEEDUP}x in wall time, and the same masks within {TARGET_JACCARD}")


def benchmark(options: argparse.Namespace, scratch: Path) -> None:
    # Imported here, so that the plain loop's own process does not pay for them.
    from lesion_agreement.inference.loading import load_predictor
    from lesion_agreement.ingest.image_list import list_images

    originals = sorted(options.images.resolve().glob("*.jpg"))[: options.count]
    (images := scratch / "images").mkdir()
    for number, path in zip(range(options.count), cycle(originals)):
        (images / f"{number}-{path.name}").symlink_to(path)
    predictor = load_predictor(options.checkpoint, accelerator="cpu")
    (checkpoint,) = predictor.checkpoints
    network = load_network(checkpoint)
    print(f"{options.count} files of {len(originals)} images; {network.description}")
    print(f"The plain loop's network has {torch.get_num_threads()} threads.")

    keys = f"checkpoint={checkpoint}", f"images={images}"
    in_process = {
        "plain": lambda output: plain_loop(network, images, output),
        "predict": lambda output: predictor.predict(list_images([images]), output),
    }
    commands = {
        "plain": lambda output: timed(
            "plain loop", "-m", "benchmarks.prediction", *(f"--{key}" for key in keys), f"--plain={output}"
        ),
        "predict": lambda output: timed_command(
            "predict", "predict", *keys, f"output_dir={output}", "accelerator=cpu"
        ),
    }
    race("In process", in_process, scratch, options.repeats)
    race("Whole command", commands, scratch, options.repeats)
    compare(originals, scratch, options.truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="one run, or its best.ckpt")
    parser.add_argument("--images", type=Path, required=True, help="a folder of full-size .jpg files")
    parser.add_argument("--truth", type=Path, help="a folder of their <id>_segmentation.png")
    parser.add_argument("--count", type=int, default=160, help="files to predict; the images are repeated")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--plain", type=Path, help="only run the plain loop, into this folder")
    options = parser.parse_args()
    if options.plain:
        plain_loop(load_network(options.checkpoint), options.images, options.plain)
        return
    with TemporaryDirectory() as scratch:
        benchmark(options, Path(scratch))


if __name__ == "__main__":
    main()
