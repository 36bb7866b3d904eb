"""Defaults, the levels that name a run, and the settings that its record holds."""

from pathlib import Path

import pytest
from hydra.core.plugins import Plugins
from omegaconf import OmegaConf
from pydantic import TypeAdapter

from hydra_plugins.lesion_agreement_sweeper import StudySweeper
from lesion_agreement.cli.job import job_keys, run_settings
from lesion_agreement.cli.planning import plan_runs
from lesion_agreement.commands import COMMANDS
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import run_folders
from lesion_agreement.runs.naming import IMPLIED, dotted
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.settings import FROM_CONF, Settings
from lesion_agreement.tasks import TASKS
from tests.budgets import composed
from tests.runs.releases import RELEASED


@pytest.fixture(autouse=True)
def sweeper():
    Plugins.instance().register(StudySweeper)


def second_defaults(settings_type, values, prefix=""):
    """The keys whose default in the class is not the one that `values` has."""
    for name, field in settings_type.model_fields.items():
        assert field.default is not FROM_CONF, f"{settings_type.__name__} lacks @defaults_from"
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from second_defaults(field.annotation, values.get(name, {}), f"{prefix}{name}.")
        elif name in values and values[name] != "???" and not field.is_required():
            configured = TypeAdapter(field.rebuild_annotation()).validate_python(values[name])
            if field.get_default(call_default_factory=True) != configured:
                yield prefix + name


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"train", "suspects", "annotate"}))
def test_settings_built_in_python_have_the_commands_defaults(command):
    values = OmegaConf.to_container(job_keys(composed(command, [])))
    own = ["data.size"] if command in ("second_opinion", "export") else []  # the size of recipe=probe
    assert list(second_defaults(COMMANDS[command].settings_types()[0], values)) == own


@pytest.mark.parametrize("task", TASKS)
def test_a_tasks_settings_differ_from_its_class_only_where_a_recipe_or_model_says_so(task):
    values = OmegaConf.to_container(job_keys(composed("train", [f"task={task}"])), resolve=True)
    conf = Path(__file__).parents[2] / "conf"
    files = [*conf.glob(f"recipe/{task}/*.yaml"), *conf.glob("model/*.yaml")]
    chosen = {key for file in files for key, _ in dotted(OmegaConf.to_container(OmegaConf.load(file)))}
    chosen |= {key.partition(".")[0] for key in chosen} | {"model.encoder", "outcome"}
    assert set(second_defaults(TASKS[task].load("settings"), values)) <= chosen


def test_a_new_key_renames_no_run_once_the_table_has_it(monkeypatch):
    class Later(TrainSettings):
        blur: int

    stored = run_settings(composed("train", []))
    monkeypatch.setitem(IMPLIED["segmentation"], "blur", 0)
    assert Later(**stored.model_dump(), blur=0).effective() == stored.effective()
    assert Later(**stored.model_dump(), blur=4).effective() == stored.effective() | {"blur": 4}


@pytest.mark.parametrize(
    ("root", "validation", "presence"), [("lesions", "closest", False), ("disputed.csv", "mean", True)]
)
def test_the_plan_and_the_record_hold_what_auto_became(released_data, tmp_path, root, validation, presence):
    keys = f"data.root={released_data / root}", f"cache_dir={released_data / 'cache'}", "model.views=5"
    settings = run_settings(composed("train", keys))
    [plan] = plan_runs([settings], tmp_path)
    assert (plan.settings.validation, plan.settings.model.presence) == (validation, presence)
    record = plan.new_record
    expected = {"validation": validation, "model.presence": presence, "target": "random", "model.views": 5}
    assert (expected | {"init": None} | record.settings).items() <= record.resolved.items()
    assert not {"target", "model.views"} & record.settings.keys()
    assert str(released_data) not in record.model_dump_json()


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ("0.1.0", {"model": "unet", "target": "random", "selection.equal_steps": False, "init": None}),
        ("0.2.0/attributes", {"thresholds": "half", "loss.rare_weight": 0, "data.split_seed": 10}),
        ("0.3.0/segmentation", {"validation": "closest", "trainer.precision": "32-true"}),
    ],
)
def test_an_older_record_says_what_its_absent_keys_meant(study, expected):
    for run in run_folders(RELEASED / study / "study"):
        assert expected.items() <= run.read_record().resolved.items()


@pytest.mark.parametrize("key", ["model.frozen_stages=1", "model.frozen_depthwise=true", "model.probe=true"])
def test_a_generator_refuses_the_keys_of_a_frozen_encoder(key):
    with pytest.raises(UserError, match=f"Leave {key.partition('=')[0]} out"):
        run_settings(composed("train", ["task=synthesis", key]))
