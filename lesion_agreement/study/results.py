"""The results table of a study: a row per run, test set and test conditioning."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from lesion_agreement.errors import UserError, counted, some_of
from lesion_agreement.progress import Progress
from lesion_agreement.runs.folder import TAKES_TARGET, RunFolder, RunRecord, planned_runs, run_records
from lesion_agreement.runs.naming import MAIN_LEVELS, Level, implied_levels
from lesion_agreement.scoring.segmentation import TEST_KEYS
from lesion_agreement.study.cross_validation import EXPLANATION, join_folds, joined_scores
from lesion_agreement.study.factors import ABSENT, as_overrides, find_factors, level_order
from lesion_agreement.study.image_facts import read_test_images
from lesion_agreement.study.outcomes import BASELINES, TASK_OF, describe
from lesion_agreement.study.run_scores import TestScores, read_scores
from lesion_agreement.tasks import SEGMENTATION, TASKS, Direction, Outcome

KEYS = [*MAIN_LEVELS, "seed", *TEST_KEYS]
SCORES = [*TASK_OF, *BASELINES]
NONE = "none"
# Always written, so that tables pasted together are not pooled.
_DATA = ("data.digest", "data.mask_size", "cross_validation")
BOOKKEEPING = ["n_images", "run", "test_digest", "synthetic", "experiment", "outcome", "format_version"]
_ON_THE_SQUARE = (
    "These runs were scored by an earlier release, on a square of data.mask_size and not at the masks' true "
    "size. Their distances in particular do not compare with those of evaluate."
)


@dataclass(frozen=True)
class Results:
    """Scores to analyse. Levels are text. `runs` and `tests` are empty for a table made elsewhere."""

    name: str
    table: pd.DataFrame  # results.csv
    settings: list[str]  # the columns that describe a training, the seed among them
    outcome: str
    notes: list[str]
    task: str = SEGMENTATION
    runs: dict[RunFolder, RunRecord] = field(default_factory=dict)
    tests: dict[tuple[str, str, str], TestScores] = field(default_factory=dict)  # by run and TEST_KEYS
    shares_folder: bool = False  # with runs of another task
    better: Direction | None = None  # as the user states it
    # By run. A cross-validation has several.
    folders: dict[str, list[RunFolder]] = field(default_factory=dict)
    image_facts: pd.DataFrame = field(default_factory=pd.DataFrame)  # test_images.csv

    @property
    def measure(self) -> Outcome:
        known = describe(self.outcome)
        return replace(known, better=self.better or known.better)

    def test_of(self, row: Any) -> TestScores | None:
        """Return what the run stored for one of a design's rows."""
        return self.tests.get((row.run, row.stored_name, row.test_conditioning))

    def facts_of(self, test_set: str) -> pd.DataFrame:
        """Return what `test_images.csv` knows of a test set, by image id."""
        stored = self.image_facts[self.image_facts["test_set"] == test_set]
        return stored.pivot(index="image_id", columns="by", values="value")

    @property
    def repeats_the_paper(self) -> bool:
        return bool(self.table["experiment"].isin(["less_is_more", "less_is_more_as_run"]).any())

    @property
    def synthetic(self) -> bool:
        return bool((self.table["synthetic"] == "true").any())


def only_study(outputs: Path) -> Path:
    """Find the one study under `outputs`, and stop if there are none or several."""
    studies = sorted({record.parents[2] for record in outputs.glob("*/runs/*/run.json")})
    if not studies:
        raise UserError(
            f"There is no study under {outputs}/. Train first, or give study=DIR or results=FILE.csv."
        )
    if len(studies) > 1:
        choices = "".join(f"\n  study={study}" for study in studies)
        raise UserError(f"There are {len(studies)} studies under {outputs}/. Choose one:{choices}")
    return studies[0]


def load_study(
    study: Path, outcome: str | None = None, task: str | None = None, with_imported: bool = True
) -> Results:
    """Gather the scores of a study's trained runs. `outcome` defaults to the one that they record.

    `task` chooses where the folder holds runs of several.
    """
    if not study.is_dir():
        raise UserError(f"study={study} is not a folder. For a table, give results=FILE.csv.")
    begun = run_records(study)
    task = _chosen_task(study, {_task_of(record) for record in begun.values()}, task, outcome)
    records = {folder: record for folder, record in begun.items() if _task_of(record) == task}
    records = {folder: record for folder, record in records.items() if with_imported or not record.imported}
    runs = {folder: r for folder, r in records.items() if r.status == "trained" and r.test_sets}
    notes = _missing_runs(records, planned_runs(study) - {folder.name for folder in begun})
    _unite_equal_test_sets(runs.values())
    folders, joined, lacking = join_folds(runs)
    runs = {folder: runs[folder] for members in folders.values() for folder in members}
    notes += lacking
    if not runs:
        advice = " ".join(notes) or "A study is the folder that holds runs/."
        raise UserError(f"{study} has no finished run. {advice}")

    recorded = {record.outcome for record in runs.values()}
    outcome = outcome or (recorded.pop() if len(recorded) == 1 else TASKS[task].main_outcome)
    if outcome not in TASKS[task].outcomes:
        raise UserError(
            f"outcome={outcome} is not a score of {task}. Choose from {', '.join(TASKS[task].outcomes)}."
        )

    rows, tests = [], dict[tuple[str, str, str], TestScores]()
    for name, record in Progress(joined.items(), "Reading runs"):
        own = {folder: read_scores(folder, runs[folder], task, outcome) for folder in folders[name]}
        scores = joined_scores(own, record, task, outcome) if len(own) > 1 else own[folders[name][0]]
        tests |= {(name, *test): each for test, each in scores.items()}
        rows += [each.summary | _described(test, name, record) for test, each in scores.items()]
    version = _scores_version(runs)
    notes += [_ON_THE_SQUARE] * (version < TASKS[task].scores_version)
    notes += [EXPLANATION] * (len(joined) < len(runs))
    if task == "diagnosis" and len({"calibration" in record.rows for record in runs.values()}) > 1:
        mixed = "Only some runs are calibrated, so their calibration errors and Brier scores do not compare."
        mixed += " Repeat the others' train command with calibrate=true."
        if outcome in ("calibration_error", "brier_score"):
            raise UserError(mixed)
        notes.append(mixed)
    levels = _levels(joined)
    table = pd.DataFrame(rows).join(levels, on="run").assign(outcome=outcome, format_version=version)
    if table[outcome].isna().any():
        where = table[table[outcome].isna()].iloc[0]
        way_out = "Choose another outcome, or move the run out of the study."
        if task == SEGMENTATION:
            way_out = "Repeat its train command, which scores its checkpoint again."
        raise UserError(
            f"The run {where['run']} has no {outcome} on the test set {where['test_set']}. {way_out}"
        )
    scored = [
        name for name in (*TASKS[task].outcomes, *BASELINES) if name in table and table[name].notna().any()
    ]
    keys, varied = levels.columns.intersection(KEYS, sort=False), levels.columns.difference(KEYS)
    table = table[[*keys, *TEST_KEYS, *scored, *varied, *BOOKKEEPING]]
    name, shared = study.resolve().name, len(records) < len(begun)
    stored = {"folders": folders, "image_facts": read_test_images(study)}
    return Results(name, table, list(levels), outcome, notes, task, runs, tests, shared, **stored)


def with_defaults(levels: pd.DataFrame) -> pd.DataFrame:
    """Name the level of the runs that left out a key which others have."""
    unrecorded = {key: level_text(level) for key, level in implied_levels().items()}
    unrecorded |= dict.fromkeys(levels.filter(regex=r"^callbacks\.[^.]+$"), NONE)
    levels = levels.replace({key: {ABSENT: level} for key, level in unrecorded.items() if key in levels})
    if {TAKES_TARGET, "target"} <= set(levels):
        levels["target"] = levels["target"].mask(levels[TAKES_TARGET] == "false", ABSENT)
    return levels


def level_text(level: Level) -> str:
    """Write a setting's value as it is typed on the command line."""
    return level if isinstance(level, str) else json.dumps(level)


def _task_of(record: RunRecord) -> str:
    return str(record.settings.get("task", SEGMENTATION))


def _chosen_task(study: Path, present: set[str], task: str | None, outcome: str | None) -> str:
    if task and present and task not in present:
        raise UserError(f"{study} has no run of task={task}, only of {' and '.join(sorted(present))}.")
    if task or len(present) < 2:
        return task or min(present, default=SEGMENTATION)
    if len(able := [name for name in present if outcome in TASKS[name].outcomes]) == 1:
        return able[0]
    choices = " or ".join(f"task={name}" for name in sorted(present))
    raise UserError(f"{study} holds runs of {len(present)} tasks, which cannot be compared. Add {choices}.")


def _scores_version(runs: dict[RunFolder, RunRecord]) -> int:
    """Return the version of the runs' scores, and stop where they differ in it."""
    versions = {
        f"{folder.name} on {name}": test.scores_version
        for folder, record in runs.items()
        for name, test in record.test_sets.items()
    }
    newest = max(versions.values())
    if older := [test for test, version in versions.items() if version < newest]:
        raise UserError(
            "An earlier release scored some runs on a square of data.mask_size, so they do not compare with "
            f"those scored at the masks' true size: {some_of(older)}. Repeat their train or import_runs "
            "command, which scores them again and trains nothing, or move them out of the study."
        )
    return newest


def _unite_equal_test_sets(records: Iterable[RunRecord]) -> None:
    """Give one digest to test sets with the same masks in other files, as in a cleaned copy of the data."""
    tests = [test for record in records for test in record.test_sets.values()]
    by_truth: dict[str, str] = {}
    same = {
        digest: by_truth.setdefault(truth, digest)
        for digest, truth in sorted({(test.digest, test.truth_digest) for test in tests})
        if truth
    }
    for test in tests:
        test.digest = same.get(test.digest, test.digest)


def _levels(records: dict[str, RunRecord]) -> pd.DataFrame:
    """Return each run's main levels, and the settings that vary.

    Runs on the same data share one account of it, so a renamed folder is no factor.
    """
    accounts: dict[Level | None, dict[str, Level]] = {}
    rows = []
    for record in records.values():
        account = accounts.setdefault(record.settings.get("data.digest"), record.data_settings)
        rows.append({key: level_text(level) for key, level in (record.settings | account).items()})
    levels = pd.DataFrame(rows, list(records)).drop(columns="task", errors="ignore")
    levels = _placing_imported(with_defaults(levels.fillna(ABSENT)), [r.imported for r in records.values()])
    varied = [key for key in levels.columns.difference(KEYS) if key in _DATA or levels[key].nunique() > 1]
    return levels.filter([*KEYS, *varied])


def _placing_imported(levels: pd.DataFrame, imported: list[bool]) -> pd.DataFrame:
    """Put imported runs at the reference level of every setting but `model` and the seed."""
    if not any(imported) or all(imported):
        return levels
    keys = [key for key in levels if key not in ("model", "seed") and not key.startswith("model.")]
    ours, levels = levels[[not each for each in imported]], levels.copy()
    keys.sort(key=lambda key: key not in MAIN_LEVELS)
    levels.loc[imported, keys] = min(
        ours[keys].to_numpy().tolist(), key=lambda row: list(map(level_order, row))
    )
    return levels


def _described(test: tuple[str, str], run: str, record: RunRecord) -> dict[str, Any]:
    test_set = record.test_sets[test[0]]
    return dict(zip(TEST_KEYS, test, strict=True)) | {
        "run": run,
        "test_digest": test_set.digest,
        "synthetic": level_text(record.synthetic or test_set.synthetic),
        "experiment": record.experiment or "",
    }


def _missing_runs(records: dict[RunFolder, RunRecord], not_begun: set[str]) -> list[str]:
    """Name the runs that have no scores by their levels, or by their folder if they have not begun."""
    levels = _levels({folder.name: record for folder, record in records.items()})
    swept = levels.filter([*find_factors(levels).names, "seed"]).to_dict("index")
    missing: dict[str, list[str]] = {"failed": [], "unfinished": [], "trained but not scored": []}
    for folder, record in records.items():
        if record.status != "trained" or not record.test_sets:
            state = "trained but not scored" if record.status == "trained" else record.status
            missing[state].append(as_overrides(swept[folder.name]))
    missing["not begun"] = sorted(not_begun)
    return [
        f"Missing, {state}: {counted(len(runs), 'run')} ({some_of(runs, 10, '; ')})."
        for state, runs in missing.items()
        if runs
    ]
