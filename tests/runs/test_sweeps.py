"""A run is the same alone and at any place in a sweep."""

import pytest

from lesion_agreement import api
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.training.checkpoints import read_checkpoint
from tests.budgets import tiny_budget
from tests.diagnosed_lesions import write_diagnosed
from tests.faults.commands import slow


def contents(folder):
    run = RunFolder(folder)
    weights = {
        name: each.tolist() for name, each in read_checkpoint(run.best_checkpoint)["state_dict"].items()
    }
    return run.read_record(), run.read_table("metrics").drop(columns="seconds").to_csv(), weights


@pytest.mark.parametrize(
    ("task", "key", "first", "second"),
    [
        ("diagnosis", "model", "timm", "probe_conv"),  # these two need their pixels at different sizes
        slow("segmentation", "training_set", "all", "best"),
    ],
)
def test_a_run_is_the_same_first_last_and_alone(task, key, first, second, lesions, shared_cache, tmp_path):
    root = lesions if task == "segmentation" else write_diagnosed(tmp_path / "data", 16)
    keys = f"task={task}", *tiny_budget(task), f"data.root={root}", f"cache_dir={shared_cache}", "jobs=1"

    def trained(*levels):
        study = tmp_path / "-".join(levels)
        runs = api.train(*keys, f"{key}={','.join(levels)}", f"output_dir={study}").runs
        return dict(zip(levels, map(contents, runs["folder"]), strict=True))

    forwards = trained(first, second)
    assert trained(second, first) == forwards
    assert trained(second)[second] == forwards[second] != forwards[first]
