"""What the commands cost besides their work: `python -m benchmarks.commands`. With `--demos`, each demo too.

`--sweep` times only the demo's sweep, with its runs side by side and in turn.
The commands that have a peer have benchmarks of their own.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib import cpu_count

from benchmarks.processes import timed_command
from benchmarks.scale import write_lesions

COMMANDS = (
    "audit",
    "train",
    "analyze",
    "predict",
    "evaluate",
    "download",
    "suspects",
    "ensemble",
    "synthesize",
)
FEW_JOBS, MANY_JOBS = 1, 9


def time_messages() -> None:
    print("Help and mistakes (target: no import of torch, which the tests check)")
    for name in COMMANDS:
        timed_command(f"{name} --help", name, "--help")
    timed_command("train with a mistyped key", "train", "sed=1", fails=True)
    timed_command("train with a mistyped folder", "train", "data.root=no/such/folder", fails=True)


def time_jobs(scratch: Path) -> None:
    print("A sweep of LinkNet-ResNet-18 runs of one step at 64 pixels")
    keys = f"data.root={write_lesions(20, scratch / 'lesions')}", f"cache_dir={scratch}", "recipe=paper"
    keys += "data.size=64", "trainer.max_epochs=1", "trainer.steps_per_epoch=1", "jobs=1"
    timed_command("dry run", "train", *keys, "dry_run=true", f"output_dir={scratch / 'dry'}")
    few, many = (
        timed_command(
            f"{jobs} jobs", "train", *keys, f"seed=range({jobs})", f"output_dir={scratch}/{jobs}"
        ).wall
        for jobs in (FEW_JOBS, MANY_JOBS)
    )
    print(
        f"  {(many - few) / (MANY_JOBS - FEW_JOBS):.2f} s a job, its step and scoring included (target: 2 s)"
    )


def time_demos(scratch: Path) -> None:
    print("Each task's demo, from an empty cache")
    cache = f"cache_dir={scratch / 'demo'}"
    for task in ("segmentation", "diagnosis", "attributes", "synthesis"):
        seeds = "seed=0,1" if task == "diagnosis" else "seed=0"
        timed_command(
            f"train task={task} {seeds}",
            "train",
            f"task={task}",
            seeds,
            cache,
            f"output_dir={scratch / task}",
        )
    timed_command("ensemble", "ensemble", f"study={scratch / 'diagnosis'}")
    generator = f"checkpoint={scratch / 'synthesis'}"
    timed_command("synthesize", "synthesize", generator, cache, f"output_dir={scratch / 'twins'}")
    timed_command("suspects", "suspects", cache, f"output_dir={scratch / 'suspects'}")


@contextmanager
def busy_cores() -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cpu_count())]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def time_sweep(scratch: Path, keys: list[str]) -> None:
    print(
        f"The demo's sweep from a full cache, on {cpu_count()} cores. CPU time and peak may omit the workers"
    )

    def seconds(title: str, *more: str) -> float:
        folders = f"cache_dir={scratch}", f"output_dir={scratch / title}"
        return timed_command(title, "train", "experiment=demo", *folders, *keys, *more).wall

    seconds("dry run", "dry_run=true")
    lone = "seed=0", "model=linknet", "training_set=all"
    in_turn, together = seconds("one after another", "jobs=1"), seconds("side by side", "jobs=auto")
    print(f"  jobs=auto is {in_turn / together:.2f} times as fast as jobs=1 (target: 1.3)")
    alone = seconds("a lone run", *lone)
    with busy_cores():
        sweep, run = (
            seconds("side by side on busy cores") / together,
            seconds("a lone run on busy cores", *lone) / alone,
        )
    print(
        f"  A busy process on each core slows the sweep {sweep:.2f} times, a lone run {run:.2f} (target: 3)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demos", action="store_true", help="takes about five minutes")
    parser.add_argument(
        "--sweep", nargs="*", metavar="KEY=VALUE", help="takes about twelve minutes; seed=0 five"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.sweep is not None:
            time_sweep(Path(folder), options.sweep)
        else:
            time_messages()
            time_jobs(Path(folder))
        if options.demos:
            time_demos(Path(folder))
