"""One command of the manual: checked as it is written, then run on a tiny budget."""

import re
import shlex
import subprocess
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from hydra.core.plugins import Plugins

from hydra_plugins.lesion_agreement_sweeper import StudySweeper
from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.cli.job import run_settings
from lesion_agreement.runs.folder import run_folders
from tests.budgets import composed, tiny_budget
from tests.faults.commands import command as run_module
from tests.manual.pages import ROOT

_MODULE = re.compile(r"lesion_agreement\.(\w+)")
_LEVELS = {"seed": 2, "data.fold": 3}  # three networks on three splits give the k=8 of an ensemble


def run_or_check(words):
    """Returns whether the command ran. One that would leave this machine or folder is only checked."""
    print("$", shlex.join(words))
    program, *arguments = words
    if program == "pip":
        _check_extras(arguments)
    elif program == "make":
        _check_target(arguments)
    elif command := _command_of(words):
        if command == "download" or any(word.startswith("launcher=") for word in words):
            _check_keys(command, words[3:])
        else:
            _run(command, [_bound(word) for word in words[3:]])
            return True
    return False


def _command_of(words):
    found = words[1:2] == ["-m"] and _MODULE.fullmatch(words[2])
    return found[1] if found else None


def _check_extras(arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extras in re.findall(r"\[(.+)]", " ".join(arguments)):
        assert set(extras.split(",")) <= project["optional-dependencies"].keys(), extras


def _check_target(arguments):
    command = ["make", "--dry-run", *arguments]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for name, keys in re.findall(rf"^\S*python -m {_MODULE.pattern}(.*)", printed, re.MULTILINE):
        _check_keys(name, shlex.split(keys))


def _check_keys(command, words):
    Plugins.instance().register(StudySweeper)
    overrides = Arguments.parse(words, command).first_job().overrides
    if not any(word.startswith("launcher=") for word in overrides) or _has_launchers():
        composed(command, overrides)


def _has_launchers():
    return all(find_spec(f"hydra_plugins.hydra_{name}_launcher") for name in ("ray", "submitit"))


def _bound(word):
    """Fill in the names that a reader takes from an earlier command's output."""
    word = word.replace("outputs/NAME", "outputs/DIR")
    if word.endswith("/runs/RUN"):
        return f"checkpoint={run_folders(Path('outputs/DIR'))[0].path}"
    return word


def _run(command, words):
    if command in ("train", "suspects"):
        words = [*words, *_budget(words)]
    elif command == "annotate":
        words = [*words, *tiny_budget("segmentation")]
    elif command == "second_opinion":
        words = [*words, "model.encoder=test_resnet", "model.pretrained=false", "data.size=32"]
    elif command == "evaluate":  # the budget's networks may draw what looks like an inverted mask
        words = [*words, "predictions_color=white", "baseline_color=white"]
    try:
        run_module(command, *words)
    except SystemExit as stop:
        if stop.code:
            pytest.fail(f"{command} {shlex.join(words)}\n{stop.code}", pytrace=False)


def _budget(words):
    Plugins.instance().register(StudySweeper)
    arguments = Arguments.parse(words)
    config = composed("train", arguments.first_job().overrides)
    run_settings(config)  # the budget would hide a wrong value of its keys
    levels = dict(config.hydra.sweeper.params or {}) | dict(
        word.split("=", 1) for word in arguments.overrides
    )
    fewer = {key: str(levels[key]).split(",")[:most] for key, most in _LEVELS.items() if key in levels}
    if "," in str(levels.get("model.patch_size")):
        fewer["model.patch_size"] = ["16", "24"]
    if "selection.table" in levels:  # the budget's networks cannot judge masks
        fewer["selection.allow_unreliable"] = ["true"]
    return [*tiny_budget(config.task), *(f"{key}={','.join(kept)}" for key, kept in fewer.items())]
