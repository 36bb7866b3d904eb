"""A study keeps its commands and the user's code, and `reproduce.sh` repeats them elsewhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from lesion_agreement.cli.command import running
from lesion_agreement.cli.history import keep_command
from lesion_agreement.runs.folder import mark_planned
from lesion_agreement.runs.own_code import code_files
from tests.budgets import tiny_budget
from tests.runs.test_own_code import CELL
from tests.study.studies import write_run

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "own_method"
ODD = 'it\'s $HOME `id` "é"'


def keep(study, command, *words, runs=("a",)):
    for run in runs:
        mark_planned(study, run)
    with running(command, words):
        keep_command(study, runs)


def reproduce(study, new, *words, python=sys.executable, **places):
    env = os.environ | {"PYTHON": str(python)} | {name: str(path) for name, path in places.items()}
    words = ["sh", study / "reproduce.sh", new, *words]
    return subprocess.run(words, env=env, cwd=study.parent, capture_output=True, text=True, check=False)


@pytest.fixture
def calls(tmp_path):
    """Run the script with a stand-in for Python, and return each call's command and keys."""
    (echo := tmp_path / "python").write_text("#!/bin/sh\nshift 2\nprintf '%s\\t' \"$@\"\necho\n")
    echo.chmod(0o755)

    def run(study, *words, **places):
        ended = reproduce(study, "new study", *words, python=echo, **places)
        assert ended.returncode == 0, ended.stderr
        return [line.removeprefix("lesion_agreement.").split("\t")[:-1] for line in ended.stdout.splitlines()]

    return run


def test_the_script_gives_the_keys_as_typed_and_each_path_its_new_place(tmp_path, monkeypatch, calls):
    monkeypatch.chdir(tmp_path)
    study = tmp_path / "study"
    for name in ODD, "b", "moved", "study/masks":
        (tmp_path / name).mkdir(parents=True)
    swept = (
        f"data.root={ODD}",
        "data.extra=null,b",
        "+test_sets.x=[b,moved]",
        "seed=0,1",
        "+loss.note='$(id) ;'",
    )
    keep(study, "train", *swept, "output_dir=study", "cache_dir=b", "hydra.launcher.timeout_min=5")
    keep(study, "analyze", "outcome=jaccard", runs=())
    keep(study, "analyze", "study=study", "by=[site]", runs=())
    keep(study, "import_runs", "method=m", "predictions=study/masks", f"data.root={ODD}", runs=["m"])
    keep(study, "train", *swept)

    copy, new = shutil.move(study, tmp_path / "copy"), "new study"
    assert calls(copy, "jobs=1", DATA_EXTRA="moved") == [
        [
            *("train", f"data.root={tmp_path / ODD}", "data.extra=null,moved"),
            *(f"+test_sets.x=[moved,{tmp_path / 'moved'}]", *swept[3:], "jobs=1", f"output_dir={new}"),
        ],
        [
            "import_runs",
            "method=m",
            f"predictions={copy}/masks",
            f"data.root={tmp_path / ODD}",
            f"study={new}",
        ],
        ["analyze", "by=['site']", f"study={new}"],
    ]
    ended = reproduce(copy, new, DATA_ROOT="nowhere")
    assert ended.returncode == 1 and "Set DATA_ROOT" in ended.stderr and not ended.stdout


def test_runs_that_were_taken_out_are_not_repeated_and_those_of_no_command_are_named(tmp_path, calls):
    study = tmp_path / "study"
    mark_planned(study, "older")
    keep(study, "analyze", runs=())
    assert not (study / "reproduce.sh").exists()
    keep(study, "train", "seed=1", runs=["gone"])
    (study / "planned" / "gone").unlink()
    keep(study, "train", "seed=2")
    assert [call[:2] for call in calls(study)] == [["train", "seed=2"], ["analyze", "study=new study"]]
    assert "The command of older was not kept" in (study / "reproduce.sh").read_text()


def test_the_script_repeats_the_study_as_it_stands_after_corrections(tmp_path, calls):
    study = tmp_path / "study"
    keep(study, "train", "seed=1,2", runs=["a", "gone"])
    (study / "planned" / "gone").unlink()
    runs = [write_run(study, {"model": "m", "seed": seed}, imported=True).name for seed in (0, 1)]
    # The runs hold no scores on "lost", and seed 1 was corrected.
    imports = ("lost", "old", 0), ("isic", "kept", 0), ("isic", "old", 1), ("isic", "new", 1)
    for test_set, folder, seed in imports:
        (tmp_path / folder).mkdir(exist_ok=True)
        with running("import_runs", ["predictions=[kept,old]", "seed=0"]):
            keep_command(study, [runs[seed]], imported=(test_set, tmp_path / folder, seed))
    keep(study, "analyze", runs=())
    (tmp_path / "new study/runs/gone").mkdir(parents=True)
    assert [call[1:3] for call in calls(study) if call[0] == "import_runs"] == [
        [f"predictions={tmp_path / name}", f"seed={seed}"] for seed, name in enumerate(["kept", "new"])
    ]
    assert (tmp_path / "new study/taken_out/gone").is_dir()
    assert "was not analysed" in reproduce(study, "other", python="false").stderr


def test_an_edited_script_stays_and_stops_nothing(tmp_path, caplog):
    keep(tmp_path, "train", "seed=1")
    (tmp_path / "reproduce.sh").write_text("mine")
    keep(tmp_path, "train", "seed=2", runs=["b"])
    assert (tmp_path / "reproduce.sh").read_text() == "mine" and "may lack this command" in caplog.text
    assert len(list(tmp_path.glob("commands/train-*/command.json"))) == 2


def test_a_parts_files_are_all_that_it_imports_of_the_users(tmp_path, monkeypatch):
    files = {
        "lab/__init__.py": "",
        "lab/losses.py": "import numpy\nimport lab_sizes\nfrom .terms import one\ndef loss(): ...",
        "lab/terms.py": "one = 1  # a comment",
        "lab_sizes.py": "",
    }
    (tmp_path / "lab").mkdir()
    for name, text in (files | {"lab/unused.py": ""}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("lab.losses")
    assert code_files(["lab.losses.loss", "json.loads"]) == {
        name: text.encode() for name, text in files.items()
    }


@pytest.mark.slow
def test_a_notebooks_cells_are_reproduced_to_the_same_scores(tmp_path, lesions, tiny):
    (tmp_path / "helper.py").write_text("def half(x):\n    return x / 2\n")
    loss = """
from helper import half
class Own(nn.Module):
    def forward(self, logits, target, masks):
        return half(steep(loss(logits, masks.mean(1, keepdim=True)), power=1)) * SCALE
"""
    keys = [*tiny, "+model._target_=__main__.Net", "+loss._target_=__main__.Own", "trainer.steps_per_epoch=3"]
    train = f"from lesion_agreement import api\nSCALE = 3\napi.train(*{keys!r})\napi.analyze('study=study')"
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, [CELL, loss, train])))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    (tmp_path / "helper.py").write_text("raise ImportError")
    [cells] = tmp_path.glob("study/commands/*/code/cells.txt")
    assert CELL.strip() in cells.read_text() and loss.strip() in cells.read_text()
    ended = reproduce(tmp_path / "study", "again", f"cache_dir={tmp_path / 'cache'}")
    assert ended.returncode == 0 and "The scores are the same" in ended.stdout, ended.stderr
    assert (tmp_path / "again/results.csv").read_bytes() == (tmp_path / "study/results.csv").read_bytes()


@pytest.mark.slow
def test_the_example_runs_from_its_notebook_and_a_copy_is_reproduced(
    tmp_path, lesions, other_lesions, monkeypatch
):
    project, elsewhere = tmp_path / "project", tmp_path / "else where"
    shutil.copytree(EXAMPLE, project, ignore=shutil.ignore_patterns("outputs"))
    masks = sorted(shutil.copytree(lesions, project / "data").glob("targets/*"))
    rows = [(f"inputs/{mask.name[:6]}.jpg", f"targets/{mask.name}", f"A{mask.stem[-1]}") for mask in masks]
    pd.DataFrame(rows, columns=["image", "mask", "annotator"]).to_csv(
        project / "data/manifest.csv", index=False
    )
    monkeypatch.setenv("DATA", "data/manifest.csv")
    monkeypatch.setenv("EXTERNAL", str(other_lesions))
    monkeypatch.setenv("MORE_KEYS", " ".join([*tiny_budget("segmentation"), "jobs=1"]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    NotebookClient(
        nbformat.read(project / "study.ipynb", 4), resources={"metadata": {"path": project}}
    ).execute()

    project.rename(elsewhere)
    (elsewhere / "my_method.py").unlink()
    first, again = elsewhere / "outputs/study", elsewhere / "outputs/again"
    places = {"PREDICTIONS": "otsu/out_of_fold", "PREDICTIONS_2": "otsu/external"}
    ended = reproduce(first, again, DATA_ROOT=elsewhere / "data/manifest.csv", **places)
    assert ended.returncode == 0 and "The scores are the same" in ended.stdout, ended.stderr
    for name in "comparison.tex", "methods.md", "figures/examples_external.png":
        assert (again / name).read_bytes() == (first / name).read_bytes()
    table = pd.read_csv(again / "comparison.csv")
    assert table.groupby(["test_set", "outcome"])["method"].nunique().tolist() == [5] * 4
    contrasts = pd.read_csv(again / "contrasts.csv").query("primary and level.str.contains('Reliability')")
    assert set(contrasts["reference"]) == {
        f"built_in (target={each})" for each in ("random", "soft", "staple")
    }
