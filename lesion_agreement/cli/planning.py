"""From the settings of a command's jobs to their plans. Data that they share is checked and logged once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import PreparedData, prepare_data
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import run_folders, run_records
from lesion_agreement.runs.plan import RunPlan, plan_run
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.tasks import TASKS

_READ_BESIDE_DATA = {"task", "test_sets", "cache_dir", "cross_validation", "folds", "init"}  # by `_prepared`
# With another value of one of these, a user asks for another split.
_SPLIT_KEYS = {
    *("root", "images", "masks", "columns", "ignore", "unrelated", "classes", "label_map", "overlap"),
    *("split_seed", "fold", "val_fraction", "test_fraction"),
}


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
    test_sets, held_out = dict(settings.test_sets), _with_holdout(study)
    data = prepare_data(keys, test_sets, cache_dir, held_out, need, folds=settings.cross_validation)
    data = keys.with_additions(data, cache_dir)
    _refuse_changed_split(study, settings.task, keys, data)
    if not settings.init:
        return data
    from lesion_agreement.training.fine_tuning import with_first_model  # loads torch

    return with_first_model(data, settings.init, settings)


def _with_holdout(study: Path) -> set[str]:
    """Return the digests of the data sets from which all of a study's runs held a part out.

    A test set that is added later must not return that part to the training.
    """
    held_out: dict[str, list[bool]] = {}
    for record in run_records(study).values():
        is_split_once = "cross_validation" not in record.settings
        if is_split_once and record.source_digest and not record.data_settings["data.always_hold_out"]:
            held_out.setdefault(record.source_digest, []).append(record.held_out)
    return {digest for digest, runs in held_out.items() if all(runs)}


def _refuse_changed_split(study: Path, task: str, settings: SplitDataSettings, data: PreparedData) -> None:
    """Stop if the same keys now divide the same images otherwise, as an added column of patients would."""
    new = [fold.parts() for fold in data.folds or [data]]
    keys, moved = settings.model_dump(mode="json", include=_SPLIT_KEYS), 0
    for folder in run_folders(study):
        config = folder.path / "config.yaml"
        if not (config.is_file() and folder.table_path("split").is_file()):
            continue
        old = dict(folder.read_table("split")[["image_id", "split"]].to_numpy().tolist())
        if old in new:
            return
        if old.keys() == new[0].keys() and {*old.values()} == {*new[0].values()}:
            stored = yaml.safe_load(config.read_bytes())
            same_design = (stored.get("task"), stored.get("cross_validation") or 0) == (task, len(data.folds))
            if same_design and all(stored["data"].get(key, value) == value for key, value in keys.items()):
                moved = min(sum(old[name] != part for name, part in parts.items()) for parts in new)
    if moved:
        raise UserError(
            f"The runs in {study} split these images otherwise: {moved} would now lie in another part, "
            "because other images are now kept together as one patient or lesion, or their classes changed. "
            "Scores on the two splits cannot be compared, so give another output_dir. If a new column is the "
            "cause and names no patient, data.ignore=COLUMN keeps the old split."
        )
