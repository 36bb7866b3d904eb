"""The table of commands. Their parts are named, not imported, so that reading it loads nothing slow."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from lesion_agreement.settings import Settings
from lesion_agreement.tasks import SEGMENTATION, TASKS


@dataclass(frozen=True)
class Command:
    """`python -m lesion_agreement.NAME`, whose keys are in `conf/NAME.yaml`."""

    purpose: str
    work: str = ""  # `module:function` within this package. Its parameter `settings` has the keys' class.
    tasks: tuple[str, ...] = ()  # of a command that sweeps, whose keys are those of a task

    def settings_types(self) -> list[type[Settings]]:
        if self.tasks:
            return [TASKS[task].load("settings") for task in self.tasks]
        return [signature(self.function()).parameters["settings"].annotation]

    def key_types(self) -> list[tuple[str, Any]]:
        return [pair for settings_type in self.settings_types() for pair in settings_type.key_types()]

    def function(self) -> Callable[[Any], Any]:
        return resolve_name(f"lesion_agreement.{self.work}")


COMMANDS = {
    "audit": Command("measure how well a data set's annotators agree", "audit:audit"),
    "suspects": Command("rank masks by their estimated agreement", tasks=(SEGMENTATION,)),
    "second_opinion": Command(
        "rank images by how much annotators would disagree on them", "second_opinion:second_opinion"
    ),
    "review": Command("write a page on which masks are kept, dropped or sent back", "review.command:review"),
    "annotate": Command(
        "finish a data set in rounds of drawing, drafting and reviewing", "annotate:annotate"
    ),
    "export": Command("write one finished mask for each image, with a data sheet", "export:export"),
    "train": Command("train and score a run, or a sweep of them", tasks=tuple(TASKS)),
    "analyze": Command("work out the statistics of a study, and write its report", "analyze:analyze"),
    "import_runs": Command("add another method's predicted masks to a study", "import_runs:import_runs"),
    "predict": Command("write masks, attributes or diagnoses for your own images", "predict:predict"),
    "evaluate": Command("score predictions, or compare two sets of them", "evaluate:evaluate"),
    "ensemble": Command("combine a study's classifiers", "diagnosis.ensembling:build_ensemble"),
    "synthesize": Command("make a synthetic twin of each training image", "synthesize:synthesize"),
    "download": Command("fetch a public data set", "download.sources:download"),
    "cache": Command("show what the cache holds, or clear it", "cache:main"),
}
