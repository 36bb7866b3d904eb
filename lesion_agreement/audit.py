"""`python -m lesion_agreement.audit`: how well do a data set's annotators agree?"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import BeforeValidator, Field

from lesion_agreement.agreement.annotators import FEWEST_LESIONS, habit_table, staple_table
from lesion_agreement.agreement.consensus_files import consensus_names, export_consensus
from lesion_agreement.agreement.known import kept_by
from lesion_agreement.agreement.worklist import worklist
from lesion_agreement.cli.command import run_command
from lesion_agreement.data import agreement as measures
from lesion_agreement.data.dataset import MASK_TRAITS, Dataset
from lesion_agreement.data.decisions.loading import Reviewed
from lesion_agreement.data.settings import CacheDir, Paths, default_cache_dir
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.parts import SplitDataSettings
from lesion_agreement.data.splits.preparation import PreparedData, prepare_data
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.errors import UserError
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.consensus import Consensus
from lesion_agreement.reports import audit_findings as say
from lesion_agreement.reports.audit_gallery import gallery_cards
from lesion_agreement.reports.audit_pairs import same_lesion_finding, same_lesion_table, side_by_side
from lesion_agreement.reports.audit_review import before_and_after, change_table, review_findings
from lesion_agreement.reports.page import changed_keys, write_page
from lesion_agreement.reports.tables import html_table, save_table
from lesion_agreement.scoring.reliability import by_size, reliability_table
from lesion_agreement.settings import FROM_CONF, Settings, as_list, defaults_from, paths_in

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FILES = ("agreement.csv", "pairs.csv", "worklist.csv", "problems.csv", "same_lesion.csv")
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_PROBLEMS_SHOWN = 10  # of each kind
_FORMATS = {"threshold": "g", "share kept": ".1%", "dropped share": ".0%"}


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
    reviewed = Reviewed(settings.data, settings.cache_dir, "masks", settings.test_sets)
    dataset = reviewed.after()
    folder = (settings.output_dir or Path("outputs", dataset.name, "audit")).expanduser()
    inputs = [*paths_in(settings), *dataset.images["path"], *reviewed.before.masks["path"]]
    names = [*(consensus_names(dataset) if settings.consensus else ()), "manifest.csv", *_FILES]
    names += ["report.html"] if settings.report else []
    with Outputs(folder, "audit", names, inputs, restated=["manifest.csv"]).writing() as staging:
        rows, _ = reviewed.review.rows_after(reviewed.before.manifest)
        replace(reviewed.before, manifest=rows).write_manifest(staging / "manifest.csv", folder)
        if settings.consensus:
            export_consensus(dataset, settings.consensus, staging)
        findings = _write(settings, reviewed, dataset, staging)
    if dataset.synthetic:
        log.info("These findings cover synthetic lesions with simulated annotators.")
    for finding in findings:
        log.info("%s", finding)
    log.info("%sagreement.csv and worklist.csv are in %s.", "report.html, " * settings.report, folder)
    return folder


def _write(settings: AuditSettings, reviewed: Reviewed, dataset: Dataset, folder: Path) -> list[str]:
    """Write the tables and the report of `dataset`, the data after its review. Return the findings."""
    # Selection and the gallery rest on the unconditioned kappa, so it is always there.
    conditionings, selection = list(dict.fromkeys(("none", *settings.conditionings))), settings.selection
    sets = {"data.root": dataset, **{f"test_sets.{name}": test for name, test in reviewed.tests.items()}}
    sets |= {"data.extra": reviewed.extra} if reviewed.extra else {}
    split: PreparedData | UserError
    try:
        split = prepare_data(settings.data, settings.test_sets, settings.cache_dir, loaded=reviewed)
    except UserError as refusal:  # data that train would refuse is still worth an audit
        split = refusal
    agreement, pairs = measures.agreement_table(dataset, conditionings), measures.pair_table(dataset)
    problems, same_lesion = say.problem_table(dataset), same_lesion_table(sets)
    to_redo = worklist(dataset, selection)
    to_redo[["image"]] = say.without_folders(to_redo[["image"]], dataset)
    stamp = {"mask_size": dataset.mask_size, "synthetic": dataset.synthetic, "format_version": FORMAT_VERSION}
    stamped = (table.assign(**stamp) for table in (agreement, pairs, to_redo))
    for name, table in zip(_FILES, [*stamped, problems, same_lesion], strict=True):
        write_csv(table, folder / name)

    tables = {"mask_counts": measures.mask_counts(dataset)}
    if len(pairs):
        tables |= _agreement_tables(dataset, agreement, pairs, selection)
    if isinstance(split, PreparedData):
        tables["training_sets"] = measures.split_counts(split.images, kept_by(split.pool, selection))
    habits = say.habit_findings(tables["habits"]) if "habits" in tables else []
    answer = [*say.on_agreement(dataset, to_redo, tables, habits[0] if habits else [])]
    answer += [say.on_problems(problems)] if len(problems) else []
    answer += [same_lesion_finding(same_lesion)] if len(same_lesion) else []
    if settings.data.is_reviewed:
        changes = change_table(reviewed, dataset)
        write_csv(changes.assign(**stamp), folder / "changes.csv")
        tables["review"] = before_and_after(reviewed.before, dataset, selection)
        answer[1:1] = review_findings(reviewed, dataset, changes)
    for_training = [*say.on_training(dataset, selection, split, tables.get("sizes"))]
    for_training += [say.on_consensus(dataset, settings.consensus)] if settings.consensus else []
    if settings.report:
        from lesion_agreement.reports.audit_figures import save_figures  # matplotlib is slow to load

        write_page(
            folder / "report.html",
            "audit.html",
            dataset=dataset,
            changed_keys=changed_keys(settings.data),
            answer=answer,
            for_training=for_training,
            further_habits=[sentence for sentences in habits[1:] for sentence in sentences],
            conditionings=conditionings,
            judged=len(to_redo),
            rule=say.selection_rule(selection),
            settings=settings,
            split=split,
            values=tables,
            tables={
                name: save_table(each, folder / "tables" / name, _FORMATS) for name, each in tables.items()
            },
            fewest_lesions=FEWEST_LESIONS,
            figures=save_figures(dataset, agreement, tables.get("habits"), selection, folder / "figures"),
            cards=list(gallery_cards(dataset, to_redo, settings.gallery)),
            n_same_lesion=len(same_lesion),
            same_lesion=side_by_side(same_lesion.head(settings.gallery), sets),
            problems=[
                (kind, len(rows), html_table(rows.drop(columns="kind").head(_PROBLEMS_SHOWN)))
                for kind, rows in problems.groupby("kind", sort=False)
            ],
        )
    return answer + for_training


def _agreement_tables(
    dataset: Dataset, agreement: pd.DataFrame, pairs: pd.DataFrame, selection: Selection
) -> dict[str, pd.DataFrame]:
    lesions = pd.Series(find_cases([dataset]), dataset.images["image_id"])
    by_level = {trait: measures.kappa_by_trait(pairs, trait) for trait in MASK_TRAITS}
    by_level |= {"staple": staple_table(dataset, lesions), "habits": habit_table(dataset, lesions.to_numpy())}
    thresholds = sorted({*_THRESHOLDS, *([selection.threshold] if selection.by == "kappa" else [])})
    return {
        "reliability": reliability_table(dataset, lesions),
        "sizes": by_size(dataset, kept_by(dataset, selection)),
        "percentiles": measures.kappa_percentiles(agreement),
        "thresholds": measures.threshold_counts(dataset, thresholds),
        **{name: table for name, table in by_level.items() if len(table) > 1},
    }


if __name__ == "__main__":
    run_command("audit")
