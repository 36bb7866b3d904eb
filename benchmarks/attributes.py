"""Seconds an image for both ways to detect attributes: `python -m benchmarks.attributes --images DIR`.

From image files to five written masks each, on the CPU with every core, with the network's loading but
without Python's start. The weights are random, which takes as long. The pooled network marks all five
attributes, since an empty mask is cheaper to write.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from omegaconf import OmegaConf
from PIL import Image

from lesion_agreement.attributes.networks import make_network
from lesion_agreement.attributes.prediction import AttributePredictor
from lesion_agreement.data.attributes.superpixels import ARCHIVE_COUNT, SuperpixelSource
from lesion_agreement.data.cache.digests import file_digest
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.ingest.image_list import list_images
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.training.checkpoints import write_checkpoint

TARGET_SECONDS = 1
RECIPES = Path(__file__).parents[1] / "conf" / "recipe" / "attributes"


def report(title: str, count: int, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = (time.perf_counter() - wall) / count, (time.process_time() - cpu) / count
    print(f"{title}: {wall:.2f} s an image ({cpu:.2f} s of CPU), over {count} images", flush=True)


def time_network(
    kind: str, encoder: str, size: int, superpixels: int, images: dict[str, str], cache_dir: Path
) -> None:
    network = make_network(kind, encoder, size)
    if kind == "pooled":
        network.head[-1].bias.data.zero_()
    description = {"network": network.description, "superpixels": superpixels}
    description |= {"replicas": 0, "min_superpixels": 0}
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "best.ckpt")
        write_checkpoint(file, {"description": description, "state_dict": network.state_dict()})
        settings = PredictSettings(checkpoint=file, cache_dir=cache_dir, accelerator="cpu")
        report(
            f"{kind}, {encoder} at {size} px, data.superpixels={superpixels}",
            len(images),
            lambda: AttributePredictor([file], settings).predict(images, Path(scratch, "masks")),
        )


def benchmark(options: argparse.Namespace, cache_dir: Path) -> None:
    images = list_images([options.images])
    sources = [SuperpixelSource(path, file_digest(path), *Image.open(path).size) for path in images.values()]
    megapixels = [source.width * source.height / 1e6 for source in sources]
    print(f"{os.cpu_count()} cores; {np.mean(megapixels):.1f} megapixels, {max(megapixels):.1f} at most")
    computing = on_all_cores(lambda source: source.load(cache_dir).size, sources, "Superpixels")
    report("Superpixels, once", len(images), lambda: list(computing))

    default, paper = (OmegaConf.load(RECIPES / f"{name}.yaml") for name in ("default", "paper"))
    for superpixels in (0, ARCHIVE_COUNT):
        time_network("pooled", default.encoders.pooled, default.data.size, superpixels, images, cache_dir)
    print(
        f"Target: under {TARGET_SECONDS} s on 2 cores. The paper's {paper.replicas} replicas multiply these:"
    )
    few = dict(list(images.items())[: options.patch_images])
    for side in options.patch_sizes:
        time_network("patches", paper.encoders.patches, side, ARCHIVE_COUNT, few, cache_dir)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--cache-dir", type=Path, help="keeps the superpixels for the next time")
    parser.add_argument("--patch-images", type=int, default=2)
    parser.add_argument("--patch-sizes", type=int, nargs="*", default=[128], help="299 takes minutes")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        benchmark(options, options.cache_dir or Path(scratch))
