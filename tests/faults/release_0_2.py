"""How `version2/` was made: this file, run as a script with release 0.2.0 and its `tests` on the path.

Each task has a finished run (seed 0) and one that was stopped after two epochs of four (seed 1).
`expected/` is what 0.2.0 then made of them, with the seeded weights of `structure.py`.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

from tests.annotated_lesions import write_annotated
from tests.budgets import tiny_budget
from tests.faults.commands import TASKS, command

STORED = Path(__file__).parent / "version2"
_SPLIT = "data.split_seed=10"  # has each class in each part; since 0.3.0 other splits are drawn again
_KEYS = {
    "segmentation": ("model=deeplab", "test_conditionings=[none]"),
    "diagnosis": ("optimizer.name=sgd", "optimizer.schedule=plateau", "trainer.patience=5"),
    "attributes": ("data.superpixels=1000", "thresholds=half", "loss.jaccard_weight=1", "loss.rare_weight=0"),
    "synthesis": ("loss.vgg_weight=0", "optimizer.lr=1e-3"),
}


def write_data(folder):
    return write_annotated(folder / "lesions", 20)


def train(task, data, study, seed):
    keys = *tiny_budget(task), *_KEYS[task], "trainer.max_epochs=4", f"seed={seed}", _SPLIT
    command("train", f"task={task}", *keys, f"data.root={data}", *_folders(data, study))


def use(task, data, run, output):
    """Predict or synthesize. Returns the table of diagnoses, or the mean of each picture."""
    if task == "synthesis":
        command("synthesize", f"checkpoint={run}", f"data.root={data}", *_folders(data, output))
    else:
        keys = f"images={data / 'inputs'}", f"probabilities={task == 'segmentation'}"
        command("predict", f"checkpoint={run}", *keys, *_folders(data, output))
    if task == "diagnosis":
        return pd.read_csv(output / "predictions.csv")
    pictures = sorted(output.glob("images/*" if task == "synthesis" else "**/*.png"))
    return pd.DataFrame({"file": p.name, "mean": np.mean(Image.open(p).convert("L"))} for p in pictures)


def _folders(data, output):
    return f"cache_dir={data.parent / 'cache'}", f"output_dir={output}"


def _write(task, data, scratch):
    from structure import rebuild_checkpoints, strip_checkpoints

    from lesion_agreement.training import epochs  # of that release

    study, expected, seed_of = scratch / task, STORED / task / "expected", epochs.epoch_seed
    train(task, data, study, 0)
    epochs.epoch_seed = lambda seed, epoch: sys.exit(1) if epoch == 2 else seed_of(seed, epoch)
    with suppress(SystemExit):
        train(task, data, study, 1)
    epochs.epoch_seed = seed_of
    strip_checkpoints(study)
    left_out = shutil.ignore_patterns("examples", "samples*", ".lock", "config.yaml")
    shutil.copytree(study, STORED / task / "study", ignore=left_out)

    rebuild_checkpoints(study)
    expected.mkdir()
    finished, stopped = sorted(study.glob("runs/*"))
    use(task, data, finished, scratch / f"{task}-output").to_csv(expected / "output.csv", index=False)
    command("analyze", f"study={study}")
    shutil.copy(study / "results.csv", expected)
    train(task, data, study, 1)
    shutil.copy(stopped / "metrics.csv", expected / "resumed.csv")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        data = write_data(Path(scratch))
        for task in TASKS:
            _write(task, data, Path(scratch))
