"""`recipe=probe` against 0.2.0's `recipe=quick`, in float32: `python -m benchmarks.probe --data DIR`.

Each is timed as a whole command. Quick's three trainings take half an hour of a core each. The features take
3 GB under --work, which must be new for the times to mean anything.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.ham_parts import write_ham_part
from benchmarks.planted import write_changed_copy
from benchmarks.processes import Timed, timed, timed_command
from benchmarks.release import in_release
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.scoring.segmentation import image_scores

PROBE = "recipe=probe", "augmentation=none"  # as its figures were measured
SEEDS = "seed=0,1,2,3,4"
CHANGES = {"shifted": {"spoilt": 0.2}, "quarter": {"kept": 0.25}}
PARTS = "quick", "runs", "design", "suspects", "quick_effects", "effects"


class Bench:
    def __init__(self, data: Path, work: Path, quick_seconds: float | None) -> None:
        self.data, self.work, self.quick_seconds = data.resolve(), work.resolve(), quick_seconds
        self.roots = [self.data / "isic_multi", self.data / "isic_single"]
        self.whole = f"data.root=[{','.join(map(str, self.roots))}]"
        self.shared = "trainer.precision=32-true", f"cache_dir={self.work / 'cache'}"

    def train(self, title: str, study: str, *keys: str) -> Timed:
        tests = f"+test_sets.isic={self.data / 'isic_test'}", "data.overlap=drop_from_training"
        return timed_command(title, "train", *self.shared, *tests, f"output_dir={self.work / study}", *keys)

    def train_quick(self, study: str, *keys: str) -> Timed:
        with in_release(self.work):
            return self.train(f"0.2.0, recipe=quick, {study}", f"quick_{study}", "recipe=quick", *keys)

    def ratio(self, title: str, seconds: float, quick_runs: int = 1) -> None:
        if self.quick_seconds:
            times = quick_runs * self.quick_seconds / seconds
            print(f"{title}: {seconds:.1f} s, 1/{times:.1f} of {quick_runs} of quick")

    def quick(self) -> None:
        self.quick_seconds = self.train_quick("whole", self.whole).cpu

    def quick_effects(self) -> None:
        for name in CHANGES:  # not timed, so as fast as the machine can
            self.train_quick(name, self.changed(name), "trainer.precision=auto")

    def changed(self, name: str) -> str:
        return f"data.root={write_changed_copy(self.roots, self.work / 'data' / name, **CHANGES[name])}"

    def design(self) -> None:
        keys = "experiment=less_is_more", *PROBE, "training_set=all,best,random", "data.min_masks=1"
        keys += (*disputed_images(self.data), f"cache_dir={self.work / 'design_cache'}")
        self.ratio("The design, features included", self.train("90 runs", "design", *keys).cpu, 2)

    def runs(self) -> None:
        keys = "-m", *PROBE, self.whole
        self.train("a first run, with the features", "probe_whole", *keys)
        self.ratio("A further run, as a command", self.train("one more", "probe_whole", *keys, "seed=1").cpu)
        self.ratio("A further run, of three", self.train("three more", "probe_whole", *keys, SEEDS).cpu / 3)
        ham = write_ham_part(self.data / "ham10000", "reporting", self.work)
        self.train("a new test set for all five", "probe_whole", *keys, SEEDS, f"+test_sets.ham={ham}")
        print(scores(self.work / "probe_whole"))

    def suspects(self) -> None:
        data = "--multi", self.roots[0], "--single", self.roots[1], "--work", self.work / "suspects"
        keys = *PROBE, "trainer.precision=32-true", f"cache_dir={self.work / 'suspects_cache'}"
        ran = timed(
            "suspects, features included", "-m", "benchmarks.suspects", *data, "--planted=0.15", *keys
        )
        print(ran.output[ran.output.index("predicted_kappa: Spearman") :])
        self.ratio("suspects", ran.cpu, 5)  # quick has a fixed number of steps, and trains once for each fold

    def effects(self) -> None:
        for name in CHANGES:
            self.train(f"five probes, {name}", f"probe_{name}", "-m", *PROBE, self.changed(name), SEEDS)
        for recipe in ("quick", "probe"):
            for name in ("whole", *CHANGES):
                print(f"{recipe}, {name}:\n{scores(self.work / f'{recipe}_{name}')}")


def disputed_images(data: Path) -> tuple[str, ...]:
    """The keys for ISIC 2018, with the lists of Less is More as the selection."""
    lists = {
        kind: ",".join(map(str, sorted(data.glob(f"tables/less_is_more/*_titans_{kind}.txt"))))
        for kind in ("clean", "full")
    }
    root = data / "reference/isic2018_lesions.csv"
    return f"data.root={root}", f"selection.ids=[{lists['clean']}]", f"selection.among=[{lists['full']}]"


def scores(study: Path) -> str:
    """The mean Jaccard on each test set, with its spread over the runs."""
    counts = (run.read_table("counts").query("test_conditioning == 'none'") for run in run_folders(study))
    means = pd.concat([image_scores(each).groupby("test_set")["jaccard"].mean() for each in counts], axis=1)
    return means.agg(["mean", "std", "min", "max", "count"], axis=1).round(4).to_string()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds isic_multi/, isic_single/, isic_test/ and ham10000/"
    )
    parser.add_argument("--work", type=Path, default=Path("outputs/bench_probe"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--quick-seconds", type=float, help="quick's CPU time on this machine, in place of its part"
    )
    options = parser.parse_args()
    bench = Bench(options.data, options.work, options.quick_seconds)
    for part in options.parts:
        getattr(bench, part)()
