"""`python -m lesion_agreement.audit`: how well do a data set's annotators agree?"""

import logging
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from lesion_agreement.cli.command import run_command
from lesion_agreement.data.agreement import PAPER_CONDITIONINGS
from lesion_agreement.data.dataset import load_dataset
from lesion_agreement.data.demo import demo_data
from lesion_agreement.data.preparation import PreparedData, prepare_data
from lesion_agreement.data.selection import Selection
from lesion_agreement.data.settings import CacheDir, Paths, default_cache_dir
from lesion_agreement.data.split import SplitDataSettings
from lesion_agreement.errors import UserError
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.settings import Settings

log = logging.getLogger(__name__)

Conditionings = Annotated[
    tuple[Conditioning, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class AuditSettings(Settings):
    data: SplitDataSettings = SplitDataSettings()
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = None
    conditionings: Conditionings = PAPER_CONDITIONINGS
    selection: Selection = Selection()
    test_sets: dict[str, Paths] = Field(default_factory=dict)
    gallery: int = Field(12, ge=0, le=1000)


def audit(settings: AuditSettings) -> Path:
    """Write agreement.csv, report.html and the report's figures and tables. Returns their folder."""
    from lesion_agreement.reports.audit import write_audit  # late: matplotlib would slow --help

    for name, roots in settings.test_sets.items():
        if absent := [root for root in roots if not root.expanduser().exists()]:
            raise UserError(f"test_sets.{name}: {absent[0]} does not exist.")
    roots = settings.data.root or (demo_data(settings.cache_dir).root,)
    dataset = load_dataset(settings.data.model_copy(update={"root": roots}), settings.cache_dir)
    folder = (settings.output_dir or Path("outputs", dataset.name, "audit")).expanduser()
    findings = write_audit(
        dataset,
        folder,
        # Selection and the gallery rest on the unconditioned kappa, so it is always there.
        conditionings=list(dict.fromkeys(("none", *settings.conditionings))),
        selection=settings.selection,
        split=_split_of_train(settings),
        gallery=settings.gallery,
        changed_keys=_changed_keys(settings.data),
    )
    if dataset.synthetic:
        log.info("These findings cover synthetic lesions with simulated annotators.")
    for finding in findings:
        log.info("%s", finding)
    log.info("The report is %s, and agreement.csv lies beside it.", folder / "report.html")
    return folder


def _changed_keys(data: SplitDataSettings) -> list[str]:
    changed = data.model_dump(exclude_defaults=True, exclude={"root", "size", "mask_size"})
    return [
        f"data.{key}={','.join(value) if isinstance(value, tuple) else value}"
        for key, value in changed.items()
    ]


def _split_of_train(settings: AuditSettings) -> PreparedData | UserError:
    """Data that `train` would refuse is still worth an audit, so the refusal becomes a finding."""
    try:
        return prepare_data(settings.data, settings.test_sets, settings.cache_dir)
    except UserError as refusal:
        return refusal


if __name__ == "__main__":
    run_command("audit", AuditSettings, audit)
