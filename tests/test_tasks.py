import pytest

from lesion_agreement.cli.job import run_settings
from lesion_agreement.errors import UserError
from lesion_agreement.tasks import TASKS
from tests.budgets import composed


@pytest.mark.parametrize("name", TASKS)
def test_train_takes_the_outcomes_that_analyze_does(name):
    config = composed("train", [f"task={name}"])
    assert run_settings(config).outcome == TASKS[name].main_outcome
    for config.outcome in TASKS[name].outcomes:
        assert run_settings(config).outcome == config.outcome
    config.outcome = "luck"
    with pytest.raises(UserError, match=f"outcome=luck .* Choose from {TASKS[name].main_outcome}"):
        run_settings(config)


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_named_parts_exist(task):
    for part in ("settings", "training", "score_reader", *(["evaluator"] if task.evaluator else [])):
        assert callable(task.load(part))
    assert not task.predictor or callable(task.load("predictor").predict)
