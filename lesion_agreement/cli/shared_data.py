"""The data that a command's jobs share, so that it is checked and logged once."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.data.splits.preparation import PreparedData, prepare_data
from lesion_agreement.runs.settings import BatchDataSettings, RunSettings
from lesion_agreement.runs.stored_splits import refuse_changed_split, with_holdout
from lesion_agreement.tasks import TASKS


class _Request(NamedTuple):
    """All that the preparation may read. Jobs whose requests are equal can therefore share its result."""

    study: Path
    task: str
    data: BatchDataSettings
    test_sets: tuple[tuple[str, tuple[Path, ...]], ...]
    cache_dir: Path
    cross_validation: int | None
    init: Path | None
    judges_pool: bool  # the folds of `suspects` predict the training images


def prepared_once(settings: RunSettings, study: Path) -> PreparedData:
    """Load, check and split a run's data, unless an earlier job of this command has asked for the same."""
    request = _Request(
        study,
        settings.task,
        settings.data_to_prepare(),
        tuple(settings.test_sets.items()),
        settings.cache_dir,
        settings.cross_validation,
        settings.init,
        judges_pool=settings.n_folds > 0 and not settings.cross_validation,
    )
    return _prepared(request)


def forget_prepared_data() -> None:
    """Call this between commands, since the files may change."""
    _prepared.cache_clear()


@cache
def _prepared(request: _Request) -> PreparedData:
    data = prepare_data(
        request.data,
        dict(request.test_sets),
        request.cache_dir,
        with_holdout(request.study),
        TASKS[request.task].need,
        folds=request.cross_validation,
    )
    data = request.data.with_additions(data, request.cache_dir)
    refuse_changed_split(request.study, request.task, request.data, data)
    if not (init := request.init):
        return data
    from lesion_agreement.training.fine_tuning import with_first_model  # loads torch

    return data.changed(lambda fold: with_first_model(fold, init, request.data.overlap, request.judges_pool))
