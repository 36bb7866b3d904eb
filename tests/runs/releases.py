"""The commands behind `released/`, which holds what each release stored, less the weights.

Each task has a finished run (seed 0) and one that was stopped after two epochs of four (seed 1). `expected/`
is what the release then made of them, with the seeded weights of `structure.py`. `names.json` has the names
that it gave to further runs. To add a release, run `python -m tests.runs.releases` with that one installed.

`data.zip` holds generated lesions from `tests.lesions`, as files: a run is named by their bytes, which
another Pillow would encode otherwise.
"""

import json
import shutil
import sys
from contextlib import chdir, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from hydra.core.plugins import Plugins
from PIL import Image

from hydra_plugins.lesion_agreement_sweeper import StudySweeper
from lesion_agreement.cli.job import run_settings
from lesion_agreement.cli.planning import plan_runs
from tests.budgets import composed, tiny_budget
from tests.faults.commands import TASKS, command
from tests.runs.structure import rebuild_checkpoints, strip_checkpoints

RELEASED = Path(__file__).parent / "released"
_SPLIT = "data.split_seed=10"  # has each class in each part; since 0.3.0 other splits are drawn again
_KEYS = {
    "segmentation": ("model=deeplab", "test_conditionings=[none]"),
    "diagnosis": ("optimizer.name=sgd", "optimizer.schedule=plateau", "trainer.patience=5"),
    "attributes": ("data.superpixels=1000", "thresholds=half", "loss.jaccard_weight=1", "loss.rare_weight=0"),
    "synthesis": ("loss.vgg_weight=0", "optimizer.lr=1e-3"),
}


def unpack_data(folder):
    shutil.unpack_archive(RELEASED / "data.zip", folder)
    return folder


def name_and_seed(keys, folder):
    """The run's name and the seed of its draws. The current folder must be that of the data."""
    Plugins.instance().register(StudySweeper)
    root = [] if "data.root=" in keys else [f"data.root={folder / 'lesions'}"]
    settings = run_settings(composed("train", [*root, f"cache_dir={folder / 'cache'}", *keys.split()]))
    [plan] = plan_runs([settings], folder / "study")
    return f"{plan.folder.name} {plan.stream_seed()}"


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


def _write(task, data, scratch, stored):
    from lesion_agreement.training import callbacks

    study, expected, seed_of = scratch / task, stored / task / "expected", callbacks.epoch_seed

    def seed_or_stop(seed, epoch):
        return sys.exit(1) if epoch == 2 else seed_of(seed, epoch)

    train(task, data, study, 0)
    with patch.object(callbacks, "epoch_seed", seed_or_stop), suppress(SystemExit):
        train(task, data, study, 1)
    strip_checkpoints(study)
    left_out = shutil.ignore_patterns("examples", "samples*", ".lock", "config.yaml")
    shutil.copytree(study, stored / task / "study", ignore=left_out)

    rebuild_checkpoints(study)
    expected.mkdir()
    finished, stopped = sorted(study.glob("runs/*"))
    use(task, data, finished, scratch / f"{task}-output").to_csv(expected / "output.csv", index=False)
    command("analyze", f"study={study}")
    shutil.copy(study / "results.csv", expected)
    train(task, data, study, 1)
    shutil.copy(stopped / "metrics.csv", expected / "resumed.csv")


if __name__ == "__main__":
    stored = RELEASED / version("lesion_agreement")
    commands = json.loads((RELEASED / "0.3.0/names.json").read_text())
    with TemporaryDirectory() as scratch, chdir(unpack_data(folder := Path(scratch))):
        sys.path.insert(0, scratch)
        for task in TASKS:
            _write(task, folder / "lesions", folder, stored)
        names = {keys: name_and_seed(keys, folder) for keys in commands}
    (stored / "names.json").write_text(json.dumps(names, indent=0) + "\n")
