"""What the commands cost besides their work: `python -m benchmarks.commands`. With `--demos`, each demo too.

The commands that have a peer have benchmarks of their own.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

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
    keys += "data.size=64", "trainer.max_epochs=1", "trainer.steps_per_epoch=1"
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demos", action="store_true", help="takes about five minutes")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        time_messages()
        time_jobs(Path(folder))
        if options.demos:
            time_demos(Path(folder))
