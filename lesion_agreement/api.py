"""`lesion_agreement.api` has the commands as functions, and the functions on masks.

Keys are given as on the command line: `train("data.root=my_data", "seed=0,1,2")`. A call writes the same
files as its command, returns the main tables, and raises `UserError` where the command would print an error.
It changes `sys.argv` and Hydra's state while it runs, so make one call at a time. Progress goes to the logger
"lesion_agreement". Only a function that needs torch loads it.

A mask is an array [H, W] of booleans, of 0 and 1, or of 0 and 255. Anything else raises `ValueError`.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase

from lesion_agreement import train as train_command
from lesion_agreement.annotate import Annotated
from lesion_agreement.audit import AuditSettings
from lesion_agreement.cli.arguments import Arguments
from lesion_agreement.cli.command import LOGGERS, checked, composed, running, user_errors
from lesion_agreement.cli.sweep import collecting_plans
from lesion_agreement.commands import COMMANDS
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.loading import load_reviewed
from lesion_agreement.errors import UserError
from lesion_agreement.evaluate import output_folder
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.ingest.questions import ask
from lesion_agreement.io.spreadsheets import read_csv
from lesion_agreement.masks.agreement import cohens_kappa, mean_pairwise_kappa
from lesion_agreement.masks.boundary import surface_distances
from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.conditioning import condition
from lesion_agreement.masks.consensus import majority, midway, soft_mean, staple
from lesion_agreement.masks.overlap import confusion_counts
from lesion_agreement.masks.shape import find_lesions, longest_diameter, tortuosity
from lesion_agreement.tasks import described

__all__ = [
    "Annotated", "Audit", "Predictions", "Report", "Review", "Scores", "Study", "UserError", "analyze",
    "annotate", "audit", "cohens_kappa", "condition", "confusion_counts", "evaluate", "export", "fill_holes",
    "find_lesions", "import_runs", "largest_component", "load_dataset", "load_predictor", "longest_diameter",
    "majority", "mean_pairwise_kappa", "midway", "predict", "review", "second_opinion", "soft_mean", "staple",
    "surface_distances", "tortuosity", "train",
]  # fmt: skip
_HYDRA_STATE: tuple[Any, ...] = (GlobalHydra, HydraConfig, JobRuntime, VersionBase)


@dataclass(frozen=True)
class Study:
    """`runs` has a row for each run of the call: its `folder`, `val_score`, settings and `work_left`."""

    folder: Path
    runs: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Audit:
    """The tables are `agreement.csv` and `worklist.csv`."""

    folder: Path
    agreement: pd.DataFrame = field(repr=False)
    worklist: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Review:
    """`review.html` is in the folder."""

    folder: Path


@dataclass(frozen=True)
class Report:
    """The findings and their limits are sentences, and the tables those of the CSV files."""

    folder: Path
    findings: list[str]
    limits: list[str]
    results: pd.DataFrame = field(repr=False)
    anova: pd.DataFrame = field(repr=False)
    contrasts: pd.DataFrame = field(repr=False)
    subgroups: pd.DataFrame = field(repr=False)
    subgroup_contrasts: pd.DataFrame = field(repr=False)
    comparison: pd.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Predictions:
    """`table` has a row for each image: its mask's area and doubt, its classes' scores, or its attributes.

    The others are those of the CSV files, and empty where they do not apply. A classifier's calibrated
    `probabilities` have the rows and columns of its scores.
    """

    folder: Path
    table: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    verdicts: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    lesions: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    probabilities: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)


@dataclass(frozen=True)
class Scores:
    """These are `summary.json` and `scores.csv`."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    table: pd.DataFrame = field(repr=False)


def train(*keys: str) -> Study:
    """Train and score what is left of a run or a sweep."""
    with _as_call("train", keys) as arguments, collecting_plans() as plans:
        train_command.train(arguments)
    runs = [
        {"run": plan.folder.name, "folder": plan.folder.path, "work_left": plan.work_left()}
        | plan.record().model_dump(include={"n_train", "n_validation", "best_epoch", "val_score"})
        | plan.new_record.data_settings
        | plan.new_record.settings
        for plan in plans
    ]
    return Study(plans[0].folder.path.parents[1], pd.DataFrame(runs))


def audit(*keys: str) -> Audit:
    """Measure the annotators' agreement, and write the report."""
    _, folder = _call("audit", keys)
    return Audit(folder.absolute(), _table(folder / "agreement.csv"), _table(folder / "worklist.csv"))


def review(*keys: str) -> Review:
    """Write the page on which a reviewer decides about the masks."""
    _, folder = _call("review", keys)
    return Review(folder.absolute())


def annotate(*keys: str) -> Annotated:
    """Take in what reviewers saved, draft the other masks, and write the next page."""
    return _call("annotate", keys)[1]


def export(*keys: str) -> Path:
    """Write the finished masks, `manifest.csv` and `datasheet.md`, and return their folder."""
    return _call("export", keys)[1].absolute()


def second_opinion(*keys: str) -> Predictions:
    """Rank the images with one mask, or none, by the Dice that annotators would reach on them."""
    _, path = _call("second_opinion", keys)
    return Predictions(path.parent.absolute(), _table(path))


def analyze(*keys: str) -> Report:
    """Work out the statistics of a study or a table, and write the report."""
    from lesion_agreement.study.findings import cautions, details, findings  # takes seconds

    _, (analysis, page) = _call("analyze", keys)
    tables = analysis.results.table, analysis.anova, analysis.contrasts, analysis.subgroups
    sentences = [*findings(analysis), *details(analysis)]
    further = analysis.subgroup_contrasts, analysis.comparison
    return Report(page.parent.absolute(), sentences, cautions(analysis), *tables, *further)


def import_runs(*keys: str) -> Path:
    """Add another method's predicted masks to a study, and return its folder."""
    _, study = _call("import_runs", keys)
    return study.absolute()


def predict(*keys: str) -> Predictions:
    """Write the masks, attributes or diagnoses of some images."""
    settings, tables = _call("predict", keys)
    folder = settings.onnx.parent if settings.onnx and not settings.images else settings.output_folder()
    return Predictions(folder.absolute(), **tables)


def evaluate(*keys: str) -> Scores:
    """Score predictions against the truth."""
    settings, summary = _call("evaluate", keys)
    folder = output_folder(settings).absolute()
    return Scores(folder, summary, _table(folder / "scores.csv"))


def load_dataset(*keys: str, task: str = "segmentation") -> Dataset:
    """Find, check and cache what `task` reads. The keys are `data.*` and `cache_dir`."""

    def load(settings: AuditSettings) -> Dataset:
        dataset = load_reviewed(settings.data, settings.cache_dir, described(task).need).after()
        ask(dataset.split_questions)  # the caller may train on its split
        return dataset

    return _call("audit", keys, load)[1]


def _table(path: Path) -> pd.DataFrame:
    return read_csv(path, text_columns=["image_id", "group", "label", "annotator"])


def _call(name: str, keys: Sequence[str], work: Callable[[Any], Any] | None = None) -> tuple[Any, Any]:
    """Do a command's work, or this other `work`. Returns the settings and the result."""
    command = COMMANDS[name]
    with _as_call(name, keys) as arguments:
        settings = checked(command.settings_types()[0], composed(name, arguments))
        return settings, (work or command.function())(settings)


@contextmanager
def _as_call(name: str, keys: Sequence[str]) -> Iterator[Arguments]:
    """Yield a command's arguments, and restore Hydra's state and the loggers afterwards."""
    with running(name, [str(key) for key in keys]) as arguments, ExitStack() as undo, user_errors(name):
        if flags := arguments.flags:
            raise UserError(f'{flags[0]} is not a key. Give each as a string of its own: "key=value".')
        for kind in _HYDRA_STATE:  # the caller may use Hydra too
            state = kind.instance()
            undo.callback(vars(state).update, dict(vars(state)))
            kind.__init__(state)
        for logger in (logging.root, *map(logging.getLogger, LOGGERS)):
            undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, logging.root, "handlers", list(logging.root.handlers))
        try:
            yield arguments
        except SystemExit as stop:  # Lightning's answer to Ctrl-C
            raise (stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop) from None
