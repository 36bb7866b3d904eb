"""A run's name follows the user's code, in files and in a notebook's cells."""

import sys
from types import ModuleType

import pytest

from lesion_agreement import api
from lesion_agreement.cli.job import Job, run_job
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.runs.own_code import reload_edited
from lesion_agreement.runs.own_parts import source_digest
from tests.training.plans import planned

CELL = """
from dataclasses import dataclass
from functools import partial
import torch
from torch import nn

WEIGHT, PRIOR = 1, torch.zeros(2000)
entropy = nn.BCEWithLogitsLoss(reduction="mean")

def scaled(loss, power=1):
    return sum(WEIGHT * loss**power for _ in [0]) + PRIOR.sum()

def loss(logits, targets):
    return scaled(entropy(logits, targets))

@dataclass
class Shape:
    power: int = 4

steep = partial(scaled, power=Shape())

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(3, 1, self.side())

    @staticmethod
    def side():
        return 1

    def forward(self, images):
        return self.layer(images)
"""


@pytest.fixture
def run_cell(monkeypatch):
    def run(code):
        monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
        exec(code, vars(sys.modules["__main__"]))

    return run


@pytest.mark.parametrize(
    ("name", "old", "new", "is_new_run"),
    [
        ("loss", "def loss", "# a comment\n\n\ndef loss", False),
        ("loss", "return 1", "return 3", False),
        ("loss", "PRIOR = 1,", "PRIOR = 2,", True),
        ("loss", "power=1", "power=2", True),
        ("loss", '"mean"', '"sum"', True),
        ("loss", "\nentropy =", "\nPRIOR[1000] = 1\nentropy =", True),
        ("steep", "return 1", "return 3", False),
        ("steep", "int = 4", "int = 5", True),
        ("steep", "WEIGHT * loss", "WEIGHT + loss", True),
        ("Net", "power=1", "power=2", False),
        ("Net", "return 1", "return 3", True),
        ("Net", "self.layer(images)", "-self.layer(images)", True),
    ],
)
def test_a_cells_digest_covers_what_its_part_uses(run_cell, name, old, new, is_new_run):
    digests = []
    for code in CELL, CELL.replace(old, new):
        run_cell(code)
        digests.append(source_digest({"_target_": f"__main__.{name}"}))
    assert old in CELL and (digests[0] != digests[1]) == is_new_run


def test_a_cells_network_and_loss_train_in_this_process(run_cell, tiny, lesions):
    run_cell(CELL)
    keys = *tiny, "+model._target_=__main__.Net", "+loss._target_=__main__.loss", "seed=0,1", "jobs=2"
    study = api.train(*keys)
    assert study.runs["work_left"].isna().all()
    predictor = api.load_predictor(study.folder, allow_import="__main__")
    assert predictor(lesions / "inputs" / "img000.jpg").shape == (64, 64)
    assert api.train(*keys, "dry_run=true").runs.equals(study.runs)
    sys.modules["__main__"].WEIGHT = 2
    assert set(api.train(*keys, "dry_run=true").runs["work_left"]) == {"to train"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "level.py").write_text("LEVEL = 1")
    (tmp_path / "flat.py").write_text("from level import LEVEL\ndef loss(x, y): return 0 * x.sum() + LEVEL")
    yield tmp_path
    del sys.modules["level"], sys.modules["flat"]


def test_a_second_call_trains_with_the_edited_loss(project, tiny):
    def train_loss():
        [folder] = api.train(*tiny, "+loss._target_=flat.loss").runs["folder"]
        return RunFolder(folder).read_table("metrics")["train_loss"].item()

    assert train_loss() == 1
    (project / "level.py").write_text("LEVEL = 2")
    assert train_loss() == 2


def test_a_worker_trains_no_other_code_than_named_the_run(project, tiny):
    [plan] = planned(project / "study", *tiny, "+loss._target_=flat.loss")
    (project / "level.py").write_text("LEVEL = 2")
    reload_edited(["flat.loss"])
    assert "changed after the run was named" in run_job(Job((), plan, "edited")).error
    assert not plan.folder.path.exists()


def test_an_edit_counts_that_came_after_the_users_own_import(project):
    import flat

    (project / "flat.py").write_text("from level import LEVEL\ndef added(): return LEVEL")
    (project / "level.py").write_text("LEVEL = 3")
    reload_edited(["flat.added"])
    assert flat.added() == 3


def test_a_scripts_part_is_known_by_its_values_and_not_by_the_scripts_text(tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    script.write_text("def loss(logits, target):\n    return WEIGHT * (logits - target).abs().mean()\n")
    digests = set()
    for weight in 1, 10:
        main = ModuleType("__main__")
        main.__file__, main.WEIGHT = str(script), weight
        monkeypatch.setitem(sys.modules, "__main__", main)
        exec(script.read_text(), vars(main))
        digests.add(source_digest({"_target_": "__main__.loss"}))
    assert len(digests) == 2
