"""The results table of a study: a row per run, test set and test conditioning."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.scoring.segmentation import TEST_KEYS, image_scores, summary_scores
from lesion_agreement.study.run_folder import (
    MAIN_LEVELS,
    Level,
    RunFolder,
    RunRecord,
    planned_runs,
    run_folders,
)

FORMAT_VERSION = 1
ABSENT = ""  # the level of a setting that has no effect on a run
KEYS = [*MAIN_LEVELS, "seed", *TEST_KEYS]
SCORES = {
    "jaccard": "Jaccard",
    "best_jaccard": "best-annotator Jaccard",
    "thresholded_jaccard": "thresholded Jaccard",
    "dice": "Dice",
    "soft_pooled_jaccard": "soft pooled Jaccard",
}
_DATA = ("data.digest", "data.mask_size")  # always written, so that tables pasted together are not pooled
BOOKKEEPING = ["n_images", "run", "test_digest", "synthetic", "experiment", "outcome", "format_version"]


@dataclass(frozen=True)
class Results:
    """Scores to analyse. Levels are text. `runs` and `images` are empty for a table made elsewhere."""

    name: str
    table: pd.DataFrame  # results.csv
    settings: list[str]  # the columns that describe a training, the seed among them
    outcome: str
    notes: list[str]
    runs: dict[RunFolder, RunRecord] = field(default_factory=dict)
    images: dict[tuple[str, str, str], pd.Series] = field(default_factory=dict)  # by run and TEST_KEYS
    groups: dict[tuple[str, str], str] = field(default_factory=dict)  # by test set and image, where known

    @property
    def outcome_name(self) -> str:
        return SCORES.get(self.outcome, self.outcome)

    @property
    def synthetic(self) -> bool:
        return bool((self.table["synthetic"] == "true").any())


def only_study(outputs: Path) -> Path:
    """The one study under `outputs`."""
    studies = sorted({record.parents[2] for record in outputs.glob("*/runs/*/run.json")})
    if not studies:
        raise UserError(
            f"There is no study under {outputs}/. Train first, or give study=DIR or results=FILE.csv."
        )
    if len(studies) > 1:
        choices = "".join(f"\n  study={study}" for study in studies)
        raise UserError(f"There are {len(studies)} studies under {outputs}/. Choose one:{choices}")
    return studies[0]


def load_study(study: Path, outcome: str | None = None) -> Results:
    """Gather the scores of a study's trained runs. `outcome` defaults to the one that they record."""
    if not study.is_dir():
        raise UserError(f"study={study} is not a folder. For a table, give results=FILE.csv.")
    records = {folder: record for folder in run_folders(study) if (record := folder.read_record())}
    runs = {folder: r for folder, r in records.items() if r.status == "trained" and r.test_sets}
    notes = _missing_runs(study, records)
    if not runs:
        advice = " ".join(notes) or "A study is the folder that holds runs/."
        raise UserError(f"{study} has no finished run. {advice}")

    recorded = {record.outcome for record in runs.values()}
    outcome = outcome or (recorded.pop() if len(recorded) == 1 else "jaccard")
    if outcome not in SCORES:
        raise UserError(f"outcome={outcome} is not a score. Choose from {', '.join(SCORES)}.")

    levels = _levels(runs.values())
    varied = sorted(key for key in levels if key not in KEYS and (key in _DATA or levels[key].nunique() > 1))
    settings = [*MAIN_LEVELS, "seed", *varied]
    levels = levels[settings].assign(run=[folder.name for folder in runs])

    summaries, images, groups = [], {}, {}
    for folder, record in tqdm(runs.items(), "Reading runs", unit="run", delay=2, disable=None):
        scores, known_groups = _recorded_scores(folder, record)
        groups.update(known_groups)
        summaries.append(_described(summary_scores(scores), folder, record))
        if outcome in scores:
            for (test_set, conditioning), rows in scores.set_index("image_id").groupby(TEST_KEYS)[outcome]:
                images[folder.name, test_set, conditioning] = rows
    table = (
        pd.concat(summaries).merge(levels, on="run").assign(outcome=outcome, format_version=FORMAT_VERSION)
    )
    table = table[[*KEYS, *SCORES, *varied, *BOOKKEEPING]]
    return Results(study.resolve().name, table, settings, outcome, notes, runs, images, groups)


def level_text(level: Level) -> str:
    """A setting's value as it is typed on the command line."""
    return level if isinstance(level, str) else json.dumps(level)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _levels(records: Iterable[RunRecord]) -> pd.DataFrame:
    """A row per run. Runs on the same data share one account of it, so a renamed folder is no factor."""
    accounts: dict[Level | None, dict[str, Level]] = {}
    rows = [r.settings | accounts.setdefault(r.settings.get("data.digest"), r.data_settings) for r in records]
    return pd.DataFrame([{key: level_text(level) for key, level in row.items()} for row in rows]).fillna(
        ABSENT
    )


def _recorded_scores(folder: RunFolder, record: RunRecord) -> tuple[pd.DataFrame, dict[tuple[str, str], str]]:
    """Scores per image of the tests in the record, and the images' groups.

    The file may hold more tests after an interrupted scoring.
    """
    damaged = (
        f"counts.csv of {folder.path} is damaged or incomplete. Restore it, or move the run out of the study."
    )
    try:
        counts = folder.read_table("counts")
        scores, grouped = (
            image_scores(counts),
            counts.loc[counts["group"] != "", ["test_set", "image_id", "group"]],
        )
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(damaged) from error
    rows = scores.groupby(TEST_KEYS).indices
    wanted = {(name, c): test.n_images for name, test in record.test_sets.items() for c in test.conditionings}
    if any(len(rows.get(test, ())) != n_images for test, n_images in wanted.items()):
        raise UserError(damaged)
    groups = {(name, image): group for name, image, group in grouped.to_numpy().tolist()}
    return pd.concat(scores.iloc[rows[test]] for test in wanted), groups


def _described(summary: pd.DataFrame, folder: RunFolder, record: RunRecord) -> pd.DataFrame:
    tests = [record.test_sets[name] for name in summary["test_set"]]
    return summary.assign(
        run=folder.name,
        test_digest=[test.digest for test in tests],
        synthetic=[level_text(record.synthetic or test.synthetic) for test in tests],
        experiment=record.experiment or "",
    )


def _missing_runs(study: Path, records: dict[RunFolder, RunRecord]) -> list[str]:
    states: dict[str, Iterable[str]] = {
        "failed": (folder.name for folder, r in records.items() if r.status == "failed"),
        "unfinished": (folder.name for folder, r in records.items() if r.status == "unfinished"),
        "trained but not scored": (
            folder.name for folder, r in records.items() if r.status == "trained" and not r.test_sets
        ),
        "not begun": planned_runs(study) - {folder.name for folder in records},
    }
    named = {state: sorted(names) for state, names in states.items()}
    return [
        f"Missing, {state}: {counted(len(names), 'run')} ({some_of(names, 10)})."
        for state, names in named.items()
        if names
    ]
