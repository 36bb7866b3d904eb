"""One run without the sweep around it, which takes twice as long as a tiny training."""

from lesion_agreement.cli.job import run_settings
from lesion_agreement.cli.shared_data import prepared_once
from lesion_agreement.runs.plan import plan_run
from lesion_agreement.training.run import complete_run
from tests.budgets import composed


def planned(study, *keys):
    """The plans of these keys of `train`, one for each fold."""
    settings = run_settings(composed("train", map(str, keys)))
    data = prepared_once(settings, study)
    return [plan_run(fold, data, study) for fold in settings.each_fold()]


def trained(study, *keys):
    [plan] = planned(study, *keys)
    complete_run(plan)
    return plan.folder
