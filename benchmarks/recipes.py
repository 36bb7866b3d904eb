"""Each task's recipes on real data: `python -m benchmarks.recipes --data DIR [--parts ...] [KEY=VALUE ...]`.

Times are those of whole commands, so --work must be new for them to mean anything.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.ham_parts import write_ham_part
from benchmarks.processes import timed_command
from benchmarks.release import in_release
from lesion_agreement import api
from lesion_agreement.attributes.datamodule import Truth
from lesion_agreement.attributes.decisions import best_thresholds, choose, count_pixels, recentred
from lesion_agreement.attributes.networks import pool
from lesion_agreement.data.attributes.masks import attribute_masks
from lesion_agreement.data.attributes.superpixels import ARCHIVE_COUNT
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.scoring.attributes import jaccard_by_attribute, pooled_jaccard

PARTS = "segmentation", "attributes", "regions", "patches", "diagnosis", "budgets", "defaults"
FLOAT32 = "trainer.precision=32-true"
# The steps of quick, and how many of them are timed.
STEPS = {
    "attributes": {"0.2.0": (1000, 40), "now": (900, 30)},
    "diagnosis": {"0.2.0": (1350, 10), "now": (1700, 20)},
}
# Three short epochs, and little to score.
DEFAULT_KEYS = {
    "segmentation": ("trainer.steps_per_epoch=30", "calibrate=false"),
    "attributes": ("trainer.steps_per_epoch=14",),
    "diagnosis": (
        "trainer.steps_per_epoch=20",
        "data.val_fraction=0.04",
        "calibrate=false",
        "replicas.holdout=1",
    ),
    "synthesis": ("trainer.steps_per_epoch=6",),
}


class Bench:
    def __init__(self, data: Path, work: Path, keys: list[str]) -> None:
        self.data, self.work, self.keys = data.resolve(), work.resolve(), keys
        isic = f"[{self.data / 'isic_multi'},{self.data / 'isic_single'}]"
        self.roots = {"segmentation": isic, "attributes": self.data / "isic2018"}
        self.roots |= {"diagnosis": self.data / "ham10000", "synthesis": isic}

    def train(self, task: str, study: str, *keys: str) -> None:
        data = f"data.root={self.roots[task]}", "data.overlap=drop_from_training"
        shared = f"task={task}", "recipe=quick", *data, f"output_dir={self.work / study}"
        ran = timed_command(study, "train", *shared, *keys, *self.keys)
        shown = ("  epoch", "Jaccard", "balanced accuracy", "untrained")
        print(*(line for line in ran.output.splitlines() if any(each in line for each in shown)), sep="\n")

    def segmentation(self) -> None:
        """HAM10000 is scored afterwards, so that the time compares with benchmarks.probe's of 0.2.0."""
        isic = FLOAT32, f"+test_sets.isic={self.data / 'isic_test'}"
        ham = f"+test_sets.ham={write_ham_part(self.data / 'ham10000', 'reporting', self.work)}"
        for keys in isic, (*isic, ham):
            self.train("segmentation", "segmentation", *keys)

    def attributes(self) -> None:
        self.train("attributes", "attributes", FLOAT32)
        [run] = run_folders(self.work / "attributes")
        print(jaccard_by_attribute(run.read_table("counts")))

    def patches(self) -> None:
        """A patch of 32 pixels is an eighth of these reduced images."""
        self.train("attributes", "patches", "model=patches", "model.patch_size=32", "trainer.max_epochs=1")

    def regions(self) -> None:
        """One network's logits by cell, superpixel and pixel. Validation chooses the thresholds."""
        [run] = run_folders(self.work / "attributes")
        predictor, split = (
            api.load_predictor(run.path),
            run.read_table("split").set_index("image_id")["split"],
        )
        whole = api.load_dataset(f"data.root={self.roots['attributes']}", task="attributes")
        checked, held_out = (
            whole.subset((whole.images["image_id"].map(split) == name).to_numpy())
            for name in ("validation", "holdout")
        )
        logits = [_logits(predictor.networks[0], part) for part in (checked, held_out)]
        for count in (0, ARCHIVE_COUNT):
            (chosen_on, first), (truth, second) = (
                (truth := Truth(part, count), _pooled(own, truth))
                for part, own in zip((checked, held_out), logits, strict=True)
            )
            tallies = np.stack([chosen_on.tallies[row] for row in range(len(first))])
            thresholds = best_thresholds(first, tallies, chosen_on.known)
            counts = pd.concat(
                count_pixels(choose([recentred(each, thresholds)]), truth.tallies[row], truth.known[row])
                for row, each in enumerate(second)
            )
            print(f"data.superpixels={count}: {pooled_jaccard(counts):.4f}")
        bits, both, either = attribute_masks(held_out, held_out.size, held_out.size), 0, 0
        for row, own in enumerate(logits[1]):
            true = np.unpackbits(bits[row][None], axis=0, count=5, bitorder="little").astype(bool)
            found = own.float().sigmoid().numpy() > np.reshape(predictor.thresholds[0], (-1, 1, 1))
            both, either = both + (true & found).sum(), either + (true | found).sum()
        print(f"Plain pixels, at the grid's thresholds: {both / either:.4f}")

    def diagnosis(self) -> None:
        for seed in range(3):
            self.train("diagnosis", "diagnosis", f"data.split_seed={seed}")
        results = api.analyze(f"study={self.work / 'diagnosis'}").results
        print(results[["data.split_seed", "balanced_accuracy", "mean_auc", "calibration_error"]])

    def budgets(self) -> None:
        """The CPU time of quick's training steps in float32, scaled from the difference of two short runs."""
        for task, versions in STEPS.items():
            for version, (steps, timed) in versions.items():
                keys = f"task={task}", "recipe=quick", FLOAT32, "trainer.max_epochs=1"
                keys += (
                    f"output_dir={self.work / 'budgets' / version / task}",
                    f"cache_dir={self.work / 'cache'}",
                )
                with in_release(self.work) if version != "now" else nullcontext():
                    timed_command("the cache", "train", *keys, "dry_run=true")
                    short, long = (
                        timed_command(
                            f"{count} steps", "train", *keys, f"trainer.steps_per_epoch={count}"
                        ).cpu
                        for count in (2, 2 + timed)
                    )
                print(f"{task}, {version}: {(long - short) / timed * steps:.0f} s for {steps} steps")

    def defaults(self) -> None:
        for task, keys in DEFAULT_KEYS.items():
            shared = "recipe=default", "trainer.max_epochs=3", "data.test_fraction=0.03"
            self.train(task, f"default_{task}", *shared, *keys)


@torch.inference_mode()
def _logits(network: torch.nn.Module, data: Dataset) -> list[torch.Tensor]:
    pixels = data.pixels()
    return [network(torch.tensor(pixels[row])[None])[0].half() for row in range(len(pixels))]


def _pooled(logits: list[torch.Tensor], truth: Truth) -> np.ndarray:
    maps = truth.maps()
    means = (
        pool(own.float()[None], torch.tensor(maps[row].view(np.int16))[None])
        for row, own in enumerate(logits)
    )
    return torch.cat([mean.sigmoid() * (areas[..., None] > 0) for mean, areas in means]).numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_recipes"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options, keys = parser.parse_known_args()
    bench = Bench(options.data, options.work, keys)
    for part in options.parts:
        getattr(bench, part)()
