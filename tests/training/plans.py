"""One run without the sweep around it, which takes twice as long as a tiny training."""

from lesion_agreement.cli.job import run_settings
from lesion_agreement.cli.planning import plan_runs
from lesion_agreement.training.run import complete_run
from tests.budgets import composed


def planned(study, *keys):
    """The plans of these keys of `train`, one for each fold."""
    settings = run_settings(composed("train", map(str, keys)))
    return list(plan_runs(settings.each_fold(), study))


def trained(study, *keys):
    [plan] = planned(study, *keys)
    complete_run(plan)
    return plan.folder
