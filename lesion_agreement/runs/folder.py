"""The folder of one training: its files, their format version, and how they are read and written."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from lesion_agreement.errors import UserError, if_damaged, refuse_newer
from lesion_agreement.io.atomic import remove_leftovers, replacing, sole_writer, write_bytes
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.runs.naming import IMPLIED, Level
from lesion_agreement.tasks import TASKS

FORMAT_VERSION = 4
SKETCHES_VERSION = 1
DRAWS_OF_THE_SPLIT = ("data.split_seed", "data.fold")
EQUAL_STEPS = "selection.equal_steps"  # a setting of the runs whose epochs it made longer
STYLES_DIGEST = "model.styles.digest"  # of which mask has which style
TAKES_TARGET = "loss.takes_target"  # false where a loss takes only the masks, so that `target` has no effect

Rank = Literal["best", "median", "worst"]
Table = Literal[
    "split", "metrics", "counts", "pairs", "predictions", "distances", "calibration", "validation"
]

_TEXT_COLUMNS = ("image_id", "test_set", "test_conditioning", "annotator", "split", "group", "label")
_WAYS_OUT = {
    "split": "move the run out of the study to train anew",
    "metrics": "delete it",
    "calibration": "repeat the train command with calibrate=true",
}


class TestSetRecord(BaseModel):
    """A test set that the run's tables hold in full."""

    digest: str
    truth_digest: str = ""  # as Dataset has it; earlier releases left it out
    n_images: int
    synthetic: bool
    conditionings: list[Conditioning]
    scores_version: int = 1  # the task's, when the rows were written
    examples: dict[Rank, str]  # image ids, by their Jaccard under the first conditioning
    left_out: list[str] = []  # sentences on bad files and overlaps with the training data
    overlapping: list[str] = []  # the images whose lesion or patient was trained on (data.overlap=keep)
    rows: dict[Table, int] = {}  # in each table, so that a copy that was cut short is noticed


class RunRecord(BaseModel):
    """`run.json`. `settings` has the levels that name the run, as `runs.naming` explains them."""

    format_version: int = FORMAT_VERSION
    status: Literal["unfinished", "failed", "trained"] = "unfinished"
    settings: dict[str, Level]
    data_settings: dict[str, Level] = {}  # what led to settings["data.digest"]; not part of the run's name
    resolved: dict[str, Level | None] = {}  # those two, and every other setting that is known
    source_digest: str | None = None  # of the images that were split
    held_out: bool = False  # whether a part of them was held out
    imported: bool = False  # another method's predictions, with no training or checkpoint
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
    has_thresholds: bool = False  # whether best.ckpt holds its calibration, with those of the verdicts
    error: str | None = None
    rows: dict[Table, int] = {}  # of the tables that belong to no test set
    test_sets: dict[str, TestSetRecord] = {}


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

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Wait until no other process has the run. The system frees the lock however its owner dies."""
        with sole_writer(self.path / ".lock"):
            remove_leftovers(self.path)
            yield

    def sketches(self, test_set: str) -> Path:
        """Return the path of every predicted mask, and of the examples' pixels and true masks."""
        return self.path / "examples" / f"{test_set}.npz"

    def write_sketches(self, test_set: str, image_ids: Iterable[str], **arrays: Any) -> None:
        np.savez_compressed(
            contents := io.BytesIO(), format_version=SKETCHES_VERSION, image_ids=list(image_ids), **arrays
        )
        write_bytes(self.sketches(test_set), contents.getvalue())

    def read_sketches(self, test_set: str, *names: str) -> list[Any]:
        path = self.sketches(test_set)
        with if_damaged(f"{path} is damaged. Restore it, or delete it: only a figure needs it."):
            stored = np.load(io.BytesIO(path.read_bytes()))
            refuse_newer(path, stored["format_version"], SKETCHES_VERSION)
            return [stored[name] for name in names]

    def read_record(self) -> RunRecord | None:
        """Return the record, or None where the run has not begun."""
        path = self.path / "run.json"
        if not path.is_file():
            return None
        with if_damaged(f"{path} is damaged. Restore it, or move the run out of the study."):
            stored = json.loads(path.read_bytes())
            refuse_newer(path, stored["format_version"], FORMAT_VERSION)
            return RunRecord.model_validate(_migrated(stored))

    def write_record(self, record: RunRecord) -> None:
        write_bytes(self.path / "run.json", record.model_dump_json(indent=2).encode() + b"\n")

    def read_table(self, table: Table) -> pd.DataFrame:
        """Read one of the run's tables, and stop unless it has all the rows that the record vouches for."""
        rows, record = self.whole_rows(table), self.read_record()
        lacking = record and (len(rows) < record.rows.get(table, 0) or _cut_test_sets(record, table, rows))
        if lacking or rows.columns.empty:
            way_out = _WAYS_OUT.get(table, "repeat the train command with all its test sets, to score again")
            raise UserError(f"{self.table_path(table)} is damaged or incomplete. Restore it, or {way_out}.")
        return rows

    def calibration(self) -> pd.DataFrame | None:
        record = self.read_record()
        return self.read_table("calibration") if record and "calibration" in record.rows else None

    def whole_rows(self, table: Table) -> pd.DataFrame:
        """Read the complete lines of a table, with ids such as `007` and `NA` kept as text."""
        try:
            contents = self.table_path(table).read_bytes()
            return pd.read_csv(
                io.BytesIO(contents[: contents.rfind(b"\n") + 1]),
                dtype=dict.fromkeys(_TEXT_COLUMNS, str),
                keep_default_na=False,
                na_values=[""] if table == "metrics" else {"kappa": [""]},
            )
        except (FileNotFoundError, ValueError):
            return pd.DataFrame()

    def whole_test_sets(self, record: RunRecord) -> dict[str, TestSetRecord]:
        """Return those of the record's test sets whose rows are all there."""
        tables = {table for test in record.test_sets.values() for table in test.rows}
        cut = {name for table in tables for name in _cut_test_sets(record, table, self.whole_rows(table))}
        return {name: test for name, test in record.test_sets.items() if name not in cut}

    def store_scores(
        self, record: RunRecord, name: str, test: TestSetRecord, tables: Mapping[Table, pd.DataFrame]
    ) -> None:
        """Put one test set's rows among those of the others that the record vouches for."""
        version = TASKS[str(record.settings["task"])].scores_version
        old = record.test_sets.get(name)
        if old and (old.digest, old.scores_version) != (test.digest, version):
            del record.test_sets[name]  # after a stop, the new rows must not pass for the old ones
            self.write_record(record)
        sizes = {table: len(rows) for table, rows in tables.items()}
        record.test_sets[name] = test.model_copy(update={"rows": sizes, "scores_version": version})
        for table, rows in tables.items():
            earlier = self.whole_rows(table)
            stored = dict(list(earlier.groupby("test_set", sort=False))) if "test_set" in earlier else {}
            stored[name] = rows
            self.write_table(table, pd.concat(stored[each] for each in record.test_sets if each in stored))
        self.write_record(record)

    def write_table(self, table: Table, rows: pd.DataFrame) -> None:
        with replacing(self.table_path(table)) as partial:
            rows.to_csv(partial, index=False)


def _cut_test_sets(record: RunRecord, table: Table, rows: pd.DataFrame) -> list[str]:
    """List the test sets with fewer rows than the record says. An interrupted scoring may leave more."""
    tests = {name: test.rows[table] for name, test in record.test_sets.items() if table in test.rows}
    if "test_set" not in rows:
        return list(tests)
    found = rows["test_set"].value_counts()
    return [name for name, count in tests.items() if found.get(name, 0) < count]


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] < 4 and not stored.get("imported"):
        levels = stored["settings"]
        stored["resolved"] = IMPLIED[levels["task"]] | stored.get("data_settings", {}) | levels
    if stored["format_version"] == 1:
        stored["val_score"] = stored.pop("val_jaccard", None)
        for test in stored["test_sets"].values():  # at least: an image has a row for each of its masks
            test["rows"] = {"counts": test["n_images"] * len(test["conditionings"])}
    if stored["format_version"] < 3:  # these named the overlap only in a sentence
        for test in stored["test_sets"].values():
            kept = (note.partition(": ")[2] for note in test["left_out"] if "(data.overlap=keep)" in note)
            test["overlapping"] = [image_id for ids in kept for image_id in ids.split(", ")]
    return stored | {"format_version": FORMAT_VERSION}


def run_folders(study: Path) -> list[RunFolder]:
    """List the runs of a study that have begun, by name."""
    return [RunFolder(record.parent) for record in sorted(study.glob("runs/*/run.json"))]


def run_records(study: Path) -> dict[RunFolder, RunRecord]:
    return {run: record for run in run_folders(study) if (record := run.read_record())}


def mark_planned(study: Path, name: str) -> None:
    """Record that a run was asked for, so that it can be named as missing even if it never begins."""
    (study / "planned").mkdir(parents=True, exist_ok=True)
    (study / "planned" / name).touch()


def planned_runs(study: Path) -> set[str]:
    return {marker.name for marker in study.glob("planned/[!.]*")}
