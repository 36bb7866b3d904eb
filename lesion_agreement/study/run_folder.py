"""The folder of one training: its files, their format version, and how they are read and written."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ValidationError

from lesion_agreement.atomic import replacing
from lesion_agreement.errors import UserError
from lesion_agreement.masks.conditioning import Conditioning

FORMAT_VERSION = 2
MAIN_LEVELS = ("model", "training_set", "conditioning")

Level = str | bool | int | float
Rank = Literal["best", "median", "worst"]
Table = Literal["split", "metrics", "counts", "pairs", "predictions", "distances"]

_TEXT_COLUMNS = ("image_id", "test_set", "test_conditioning", "annotator", "split", "group", "label")


class TestSetRecord(BaseModel):
    """A test set that the run's tables hold in full."""

    digest: str
    n_images: int
    synthetic: bool
    conditionings: list[Conditioning]
    examples: dict[Rank, str]  # image ids, by their Jaccard under the first conditioning
    left_out: list[str] = []  # sentences on bad files and overlaps with the training data


class RunRecord(BaseModel):
    """`run.json`. `settings` has all that affects the result, by dotted key, and nothing else."""

    format_version: int = FORMAT_VERSION
    status: Literal["unfinished", "failed", "trained"] = "unfinished"
    settings: dict[str, Level]
    data_settings: dict[str, Level] = {}  # what led to settings["data.digest"]; not part of the run's name
    source_digest: str | None = None  # of the images that were split
    held_out: bool = False  # whether a part of them was held out
    experiment: str | None = None
    outcome: str = "jaccard"  # the column that the analysis takes by default
    data_name: str
    synthetic: bool
    n_train: int
    n_validation: int
    left_out: list[str] = []  # sentences on bad files and overlaps with the test sets
    versions: dict[str, str] = {}
    device: str | None = None
    best_epoch: int | None = None
    val_score: float | None = None  # the figure that chose the best epoch
    error: str | None = None
    test_sets: dict[str, TestSetRecord] = {}


def run_name(settings: dict[str, Level]) -> str:
    """The main levels and the seed, then a hash of all the settings."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    task = [] if settings.get("task", "segmentation") == "segmentation" else [settings["task"]]
    levels = [*task, *(settings[key] for key in MAIN_LEVELS if key in settings)]
    return "-".join([*map(str, levels), f"seed{settings['seed']}", digest[:8]])


@dataclass(frozen=True)
class RunFolder:
    """`<study>/runs/<name>`. Every file in it is replaced in one step, so none is ever partial."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def best_checkpoint(self) -> Path:
        return self.path / "best.ckpt"

    @property
    def last_checkpoint(self) -> Path:
        return self.path / "last.ckpt"

    def table_path(self, table: Table) -> Path:
        return self.path / f"{table}.csv"

    def example(self, test_set: str, rank: Rank) -> Path:
        """A test image with the annotators' outlines in green and the prediction's in blue."""
        return self.path / "examples" / f"{test_set}-{rank}.jpg"

    def read_record(self) -> RunRecord | None:
        """The record, or None where the run has not begun."""
        path = self.path / "run.json"
        if not path.is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {stored['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade lesion_agreement."
                )
            return RunRecord.model_validate(_migrated(stored))
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged. Restore it, or move the run out of the study.") from error

    def write_record(self, record: RunRecord) -> None:
        with replacing(self.path / "run.json") as partial:
            partial.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def read_table(self, table: Table) -> pd.DataFrame:
        """One of the run's CSV files, with ids such as `007` and `NA` kept as text."""
        path = self.table_path(table)
        try:
            return pd.read_csv(
                path,
                dtype=dict.fromkeys(_TEXT_COLUMNS, str),
                keep_default_na=False,
                na_values={"kappa": [""]},
            )
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}") from error

    def write_table(self, table: Table, rows: pd.DataFrame) -> None:
        with replacing(self.table_path(table)) as partial:
            rows.to_csv(partial, index=False)


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] == 1:
        stored["val_score"] = stored.pop("val_jaccard", None)
    return stored | {"format_version": FORMAT_VERSION}


def run_folders(study: Path) -> list[RunFolder]:
    """The runs of a study that have begun, by name."""
    return [RunFolder(record.parent) for record in sorted(study.glob("runs/*/run.json"))]


def mark_planned(study: Path, name: str) -> None:
    """Record that a run was asked for, so that it can be named as missing even if it never begins."""
    (study / "planned").mkdir(parents=True, exist_ok=True)
    (study / "planned" / name).touch()


def planned_runs(study: Path) -> set[str]:
    return {marker.name for marker in study.glob("planned/[!.]*")}
