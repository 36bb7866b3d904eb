"""The table of commands. Their parts are named, not imported, so that reading it loads nothing slow."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from lesion_agreement.settings import Settings
from lesion_agreement.tasks import SEGMENTATION, TASKS


@dataclass(frozen=True)
class Command:
    """`python -m lesion_agreement.NAME`, whose keys are in `conf/NAME.yaml`.

    The settings and the work are given as `module:name` within this package.
    """

    purpose: str
    settings: str | tuple[str, ...]  # the class of its keys, or one for each task
    work: str | None = None  # a function of the settings; a command that sweeps has none

    def settings_types(self) -> list[type[Settings]]:
        names = [self.settings] if isinstance(self.settings, str) else self.settings
        return [resolve_name(f"lesion_agreement.{name}") for name in names]

    def run(self, settings: Settings) -> Any:
        return resolve_name(f"lesion_agreement.{self.work}")(settings)


COMMANDS = {
    "audit": Command("measure how well a data set's annotators agree", "audit:AuditSettings", "audit:audit"),
    "suspects": Command("rank masks by their estimated agreement", TASKS[SEGMENTATION].settings),
    "second_opinion": Command(
        "rank images by how much annotators would disagree on them",
        "second_opinion:SecondOpinionSettings",
        "second_opinion:second_opinion",
    ),
    "review": Command(
        "write a page on which masks are kept, dropped or sent back",
        "review.command:ReviewSettings",
        "review.command:review",
    ),
    "train": Command(
        "train and score a run, or a sweep of them", tuple(task.settings for task in TASKS.values())
    ),
    "analyze": Command(
        "work out the statistics of a study, and write its report",
        "analyze:AnalyzeSettings",
        "analyze:analyze",
    ),
    "import_runs": Command(
        "add another method's predicted masks to a study",
        "import_runs:ImportSettings",
        "import_runs:import_runs",
    ),
    "predict": Command(
        "write masks, attributes or diagnoses for your own images",
        "predict:PredictSettings",
        "predict:predict",
    ),
    "evaluate": Command(
        "score predictions, or compare two sets of them", "evaluate:EvaluateSettings", "evaluate:evaluate"
    ),
    "ensemble": Command("combine a study's classifiers", "ensemble:EnsembleSettings", "ensemble:main"),
    "synthesize": Command(
        "make a synthetic twin of each training image",
        "synthesize:SynthesizeSettings",
        "synthesize:synthesize",
    ),
    "download": Command(
        "fetch a public data set", "download.settings:DownloadSettings", "download.sources:download"
    ),
    "cache": Command("show what the cache holds, or clear it", "cache:CacheSettings", "cache:main"),
}
