"""From the settings of a command's jobs to their plans. Data that they share is checked and logged once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lesion_agreement.data.splits.preparation import PreparedData, prepare_data
from lesion_agreement.runs.plan import RunPlan, plan_run
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.runs.stored_splits import refuse_changed_split, with_holdout
from lesion_agreement.tasks import TASKS

_READ_BESIDE_DATA = {"task", "test_sets", "cache_dir", "cross_validation", "folds", "init"}  # by `_prepared`


def plan_runs(all_settings: Iterable[RunSettings], study: Path) -> Iterator[RunPlan]:
    prepared: dict[object, PreparedData] = {}
    for settings in all_settings:
        request = settings.data_to_prepare(), settings.model_dump_json(include=_READ_BESIDE_DATA)
        if request not in prepared:
            prepared[request] = _prepared(settings, study)
        yield plan_run(settings.model_copy(update={"output_dir": study}), prepared[request], study)


def _prepared(settings: RunSettings, study: Path) -> PreparedData:
    """Load, check and split a run's data."""
    keys, cache_dir, need = settings.data_to_prepare(), settings.cache_dir, TASKS[settings.task].need
    data = prepare_data(
        keys, dict(settings.test_sets), cache_dir, with_holdout(study), need, folds=settings.cross_validation
    )
    data = keys.with_additions(data, cache_dir)
    refuse_changed_split(study, settings.task, keys, data)
    if not settings.init:
        return data
    from lesion_agreement.training.fine_tuning import with_first_model  # loads torch

    return with_first_model(data, settings.init, settings)
