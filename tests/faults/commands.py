"""The real commands, with tiny settings for each task."""

import runpy
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

TASKS = ("segmentation", "diagnosis", "attributes", "synthesis")

_SHARED = (
    *("model.encoder=test_resnet", "model.pretrained=false", "data.size=32", "data.batch_size=4"),
    *("trainer.accelerator=cpu", "trainer.precision=32-true"),
    *("trainer.max_epochs=3", "trainer.steps_per_epoch=1"),
)
_OWN = {
    "segmentation": ("data.mask_size=32",),
    "diagnosis": ("recipe=demo", "replicas.holdout=1", "replicas.test=1"),
    "attributes": ("model.patch_size=16", "replicas=1", "data.superpixels=1000"),
    "synthesis": (
        "recipe=demo",
        "model.width=4",
        "model.blocks=1",
        "data.superpixels=12",
        "data.mask_size=32",
    ),
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def command(name, *keys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [name, *keys])
        module = f"lesion_agreement.{name}"
        if not find_spec(module).submodule_search_locations:  # runpy warns if the module is imported already
            patch.delitem(sys.modules, module, raising=False)
        runpy.run_module(module, run_name="__main__")


@dataclass(frozen=True)
class Trainer:
    """Trains one task on one data set. A holdout and another test set share each table of scores."""

    task: str
    root: Path
    other: Path
    cache: Path

    def __call__(self, study, *keys):
        data = f"data.root={self.root}", f"+test_sets.other={self.other}", "data.always_hold_out=true"
        folders = f"cache_dir={self.cache}", f"output_dir={study}"
        command("train", f"task={self.task}", *_SHARED, *_OWN[self.task], *data, *folders, *keys)


def visible_files(folder):
    """The contents of every file that is not hidden, by its path in the folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("[!.]*")
        if path.is_file() and "/." not in f"/{path.relative_to(folder).as_posix()}"
    }


def leftovers(folder):
    return list(folder.rglob("*.partial"))
