"""What a study's runs say about how its data is to be split."""

from pathlib import Path

import yaml

from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.errors import UserError
from lesion_agreement.runs.folder import run_folders, run_records

# With another value of one of these, a user asks for another split.
_SPLIT_KEYS = {
    *("root", "images", "masks", "columns", "ignore", "unrelated", "classes", "label_map", "overlap"),
    *("split_seed", "fold", "val_fraction", "test_fraction"),
}


def with_holdout(study: Path) -> set[str]:
    """Return the digests of the data sets from which all of a study's runs held a part out.

    A test set that is added later must not return that part to the training.
    """
    held_out: dict[str, list[bool]] = {}
    for record in run_records(study).values():
        is_split_once = "cross_validation" not in record.settings
        if is_split_once and record.source_digest and not record.data_settings["data.always_hold_out"]:
            held_out.setdefault(record.source_digest, []).append(record.held_out)
    return {digest for digest, runs in held_out.items() if all(runs)}


def refuse_changed_split(study: Path, task: str, settings: SplitDataSettings, data: PreparedData) -> None:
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
