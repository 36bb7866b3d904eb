"""Noticing that predictions are of another task than the one that was asked for."""

from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.listing import TABLE_EXTENSIONS, scan, split_extension
from lesion_agreement.scoring.predictions.names import ATTRIBUTE_NAME, mask_files

_CONTENTS = {"segmentation": "lesion masks", "attributes": "attribute masks", "diagnosis": "a table"}


def refuse_other_task(path: Path, task: str) -> None:
    if (found := _tasks_in(path)) and task not in found:
        raise UserError(
            f"{path} holds {_CONTENTS[found[0]]}, which task={task} cannot score. Set task={found[0]}."
        )


def _tasks_in(path: Path) -> list[str]:
    if not path.is_dir():
        return ["diagnosis"] if path.is_file() and split_extension(path.name)[1] in TABLE_EXTENSIONS else []
    tasks = {
        "attributes" if ATTRIBUTE_NAME.search(file.stem) else "segmentation" for file in mask_files(path)
    }
    has_table = any(file.extension in TABLE_EXTENSIONS for file in scan(path, deep=False).others)
    return sorted(tasks) + ["diagnosis"] * has_table
