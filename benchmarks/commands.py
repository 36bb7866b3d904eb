"""Every command and `api` call on a small and a large data set: `python -m benchmarks.commands`.

The networks are tiny and take a few steps, so that their arithmetic hides nothing. `--sweep` times the demo's
sweep instead, with its runs side by side and in turn.
"""

import argparse
import logging
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib import cpu_count
from PIL import Image

from benchmarks.processes import timed, timed_command
from benchmarks.scale import write_lesions
from lesion_agreement import api
from lesion_agreement.__main__ import COMMANDS

COUNTS = 50, 1000
NETWORK = "model.encoder=test_resnet", "model.pretrained=false", "data.size=64"
STEPS = *NETWORK, "recipe=demo", "trainer.max_epochs=1", "trainer.steps_per_epoch=5", "jobs=1"


def calls(root: Path, work: Path) -> dict[str, tuple[str, ...]]:
    """By title, which begins with the command. Each may use what the earlier ones wrote."""
    data, images = (f"data.root={root}", f"cache_dir={work / 'cache'}"), f"images={root / 'inputs'}"
    study, masks = f"study={work / 'study'}", work / "masks"
    training = *data, *STEPS, "seed=0,1"
    photos, begun = f"data.root={root / 'inputs'}", f"data.root=[{root / 'inputs'},{root.parent / 'drawn'}]"

    def into(name: str) -> str:
        return f"output_dir={work / name}"

    return {
        "audit, cold": (*data, into("audit")),
        "load_dataset, cached": data,
        "review": (*data, into("review")),
        "second_opinion": (data[1], f"data.root=[{root},{root.parent / 'new'}]", *NETWORK, into("second")),
        "train, two runs": (*training, into("study")),
        "train, nothing left": (*training, into("study")),
        "analyze": (study,),
        "predict": (f"checkpoint={work / 'study'}", images, into("masks")),
        "predict, measuring": (f"checkpoint={work / 'study'}", images, into("sizes"), "measurements=true"),
        "evaluate": (f"predictions={masks}", *data, "overlap=keep", into("scores")),
        "import_runs": (study, "method=other", f"predictions={masks}", *data, "overlap=keep"),
        "suspects, two folds": (*data, *STEPS, "folds=2", into("suspects")),
        "annotate, a first page": (photos, data[1], *STEPS, into("first")),
        "annotate, with drafts": (begun, data[1], *STEPS, into("rounds")),
        "export": (begun, data[1], "data.size=64", f"rounds={work / 'rounds'}", into("finished")),
        "train, two classifiers": ("task=diagnosis", *training, into("classes")),
        "ensemble": (f"study={work / 'classes'}",),
        "train, a generator": ("task=synthesis", *data, *STEPS, into("generator")),
        "synthesize": (f"checkpoint={work / 'generator'}", *data, into("twins")),
        "cache": data[1:],
    }


def time_calls(count: int, scratch: Path) -> None:
    root = write_lesions(count, scratch / "data")
    labels = (f"{path.stem},class_{number % 3}" for number, path in enumerate((root / "inputs").iterdir()))
    (root / "labels.csv").write_text("\n".join(["image,label", *labels]))
    (scratch / "new").mkdir()
    Image.effect_noise((256, 192), 50).convert("RGB").save(scratch / "new" / "unmasked.jpg")
    (scratch / "drawn").mkdir()
    for mask in sorted((root / "targets").glob("*_0.png"))[:20]:
        shutil.copy(mask, scratch / "drawn")
    print(f"{count:,} synthetic images with two masks each, whole processes")
    for title, keys in calls(root, scratch / "commands").items():
        if (name := title.partition(",")[0]) in COMMANDS:
            timed_command(title, name, *keys)
    print("The same through api, in one process. A library's first use includes its import")
    for title, keys in calls(root, scratch / "api").items():
        if (name := title.partition(",")[0]) in api.__all__ and "task=" not in keys[0]:
            started = time.perf_counter()
            getattr(api, name)(*keys)
            print(f"  {title}: {time.perf_counter() - started:.1f} s", flush=True)


def time_starts() -> None:
    print("What no command can spare, and its help")
    timed("importing Hydra, pydantic and pandas", "-c", "import hydra, pydantic, pandas")
    timed("those and matplotlib", "-c", "import hydra, pydantic, pandas, matplotlib.figure")
    timed("importing torch, timm and smp", "-c", "import segmentation_models_pytorch")
    timed_command("train --help", "train", "--help")
    timed_command("train with a mistyped folder", "train", "data.root=no/such/folder", fails=True)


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
    parser.add_argument(
        "--sweep", nargs="*", metavar="KEY=VALUE", help="takes about twelve minutes; seed=0 five"
    )
    parser.add_argument("--counts", type=int, nargs="+", default=COUNTS, help="of images")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.sweep is not None:
            time_sweep(Path(folder), options.sweep)
        else:
            logging.getLogger("lesion_agreement").setLevel(logging.ERROR)
            time_starts()
            for count in options.counts:
                time_calls(count, Path(folder, str(count)))
