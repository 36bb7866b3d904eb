"""A recipe names its runs as 0.2.0 did, at most with the changelog's keys, so that none is trained again."""

import json
import re
from pathlib import Path

import pytest
from hydra.core.plugins import Plugins

from hydra_plugins.lesion_agreement_sweeper import StudySweeper
from lesion_agreement.cli.job import run_settings
from tests.budgets import composed

RELEASED = json.loads((Path(__file__).parent / "version2/recipes.json").read_text())
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")


def upgrade_keys(task, recipe):
    wanted = []
    if task == "attributes" and recipe != "paper":
        wanted.append("Attributes are decided on a grid")
    if recipe == "quick" and task != "synthesis":
        wanted.append(f"`recipe=quick` is retuned.*{task.capitalize()}:")
    return [
        key for start in wanted for key in re.search(rf"{start}.*?`(\S+=\S+ [^`]+)`", CHANGELOG)[1].split()
    ]


@pytest.mark.parametrize("name", RELEASED)
def test_the_settings_in_a_runs_name_are_the_released_ones(name):
    task, recipe = name.split()
    Plugins.instance().register(StudySweeper)
    config = composed("train", [f"task={task}", f"recipe={recipe}", *upgrade_keys(task, recipe)])
    assert run_settings(config).effective() == RELEASED[name]
