"""`python -m lesion_agreement.audit`: how well do a data set's annotators agree?"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from lesion_agreement.agreement.consensus_files import consensus_names, export_consensus
from lesion_agreement.cli.command import run_command
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.loading import Reviewed, load_reviewed
from lesion_agreement.data.settings import CacheDir, Paths, default_cache_dir
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import PreparedData, load_others, prepare_data
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.errors import UserError
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.consensus import Consensus
from lesion_agreement.reports.audit import FILES, write_audit
from lesion_agreement.reports.page import changed_keys
from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from, paths_in

log = logging.getLogger(__name__)


@defaults_from("audit")
class AuditSettings(Settings):
    data: SplitDataSettings = SplitDataSettings()
    cache_dir: CacheDir = Field(default_factory=default_cache_dir)
    output_dir: Path | None = FROM_CONF
    conditionings: Annotated[tuple[Conditioning, ...], BeforeValidator(as_list)] = FROM_CONF
    consensus: Consensus | None = FROM_CONF
    selection: Selection = Selection()
    test_sets: dict[str, Paths] = FROM_CONF
    gallery: int = Field(FROM_CONF, ge=0, le=1000)
    report: bool = FROM_CONF


def audit(settings: AuditSettings) -> Path:
    """Write agreement.csv, report.html and the report's figures and tables. Returns their folder."""
    for name, roots in settings.test_sets.items():
        if absent := [root for root in roots if not root.expanduser().exists()]:
            raise UserError(f"test_sets.{name}: {absent[0]} does not exist.")
    reviewed = load_reviewed(settings.data, settings.cache_dir, test_roots=settings.test_sets)
    dataset = reviewed.after()
    folder = (settings.output_dir or Path("outputs", dataset.name, "audit")).expanduser()
    inputs = [*paths_in(settings), *dataset.images["path"], *reviewed.before.masks["path"]]
    names = [*(consensus_names(dataset) if settings.consensus else ()), "manifest.csv", *FILES]
    names += ["report.html"] if settings.report else []
    with Outputs(folder, "audit", names, inputs, restated=["manifest.csv"]).writing() as staging:
        rows, _ = reviewed.review.rows_after(reviewed.before.manifest)
        replace(reviewed.before, manifest=rows).write_manifest(staging / "manifest.csv", folder)
        if settings.consensus:
            export_consensus(dataset, settings.consensus, staging)
        findings = write_audit(
            dataset,
            staging,
            # Selection and the gallery rest on the unconditioned kappa, so it is always there.
            conditionings=list(dict.fromkeys(("none", *settings.conditionings))),
            selection=settings.selection,
            split=_split_of_train(settings, reviewed),
            others=_other_sets(settings, reviewed.before),
            gallery=settings.gallery,
            changed_keys=changed_keys(settings.data),
            consensus=settings.consensus,
            reviewed=reviewed if settings.data.is_reviewed else None,
            report=settings.report,
        )
    if dataset.synthetic:
        log.info("These findings cover synthetic lesions with simulated annotators.")
    for finding in findings:
        log.info("%s", finding)
    log.info("%sagreement.csv and worklist.csv are in %s.", "report.html, " * settings.report, folder)
    return folder


def _other_sets(settings: AuditSettings, dataset: Dataset) -> dict[str, Dataset]:
    """Load `data.extra` and the test sets, by their keys. If one is unreadable, the split says so."""
    try:
        extra, tests = load_others(dataset, settings.data, settings.test_sets, settings.cache_dir)
    except UserError:
        return {}
    others = {f"test_sets.{name}": test for name, test in tests.items()}
    return others | {"data.extra": extra} if extra else others


def _split_of_train(settings: AuditSettings, reviewed: Reviewed) -> PreparedData | UserError:
    """Data that `train` would refuse is still worth an audit, so the refusal becomes a finding."""
    data = settings.data
    whole = reviewed.before if data == data.unfiltered() else None  # the split ignores the filters
    try:
        return prepare_data(
            data, settings.test_sets, settings.cache_dir, dataset=whole, review=reviewed.review
        )
    except UserError as refusal:
        return refusal


if __name__ == "__main__":
    run_command("audit")
