"""The audit's files: agreement.csv, and the report with its figures and tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from lesion_agreement.agreement.annotators import FEWEST_LESIONS, habit_table
from lesion_agreement.agreement.known import kept_by
from lesion_agreement.agreement.means import pairing_table, staple_table
from lesion_agreement.agreement.worklist import worklist
from lesion_agreement.data import agreement as measures
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.loading import Reviewed
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.selection import Selection
from lesion_agreement.errors import UserError
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.consensus import Consensus
from lesion_agreement.reports import audit_findings as say
from lesion_agreement.reports.audit_gallery import gallery_cards
from lesion_agreement.reports.audit_pairs import same_lesion_finding, same_lesion_table, side_by_side
from lesion_agreement.reports.audit_review import before_and_after, change_table, review_findings
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import html_table, save_table
from lesion_agreement.scoring.reliability import by_size, reliability_table

FORMAT_VERSION = 1
FILES = ("agreement.csv", "pairs.csv", "worklist.csv", "problems.csv", "same_lesion.csv")
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_PROBLEMS_SHOWN = 10  # of each kind
_FORMATS = {"threshold": "g", "share kept": ".1%", "dropped share": ".0%"}


def write_audit(
    dataset: Dataset,
    folder: Path,
    *,
    conditionings: Sequence[Conditioning],
    selection: Selection,
    split: PreparedData | UserError,
    others: Mapping[str, Dataset],
    gallery: int,
    changed_keys: Sequence[str],
    consensus: Consensus | None,
    reviewed: Reviewed | None,
    report: bool,
) -> list[str]:
    """Write the audit into the empty `folder`, and return its findings. `conditionings` begins with `none`.

    `split` is what `train` makes of the data, or the error that it would stop with. `others` are
    `data.extra` and the test sets, by their keys. `reviewed` is what `dataset` was before its review.
    """
    sets = {"data.root": dataset, **others}
    agreement, pairs = measures.agreement_table(dataset, conditionings), measures.pair_table(dataset)
    problems, same_lesion = say.problem_table(dataset), same_lesion_table(sets)
    to_redo = worklist(dataset, selection)
    to_redo[["image"]] = say.without_folders(to_redo[["image"]], dataset)
    stamp = {"mask_size": dataset.mask_size, "synthetic": dataset.synthetic, "format_version": FORMAT_VERSION}
    stamped = (table.assign(**stamp) for table in (agreement, pairs, to_redo))
    for name, table in zip(FILES, [*stamped, problems, same_lesion], strict=True):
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
    if reviewed:
        changes = change_table(reviewed, dataset)
        write_csv(changes.assign(**stamp), folder / "changes.csv")
        tables["review"] = before_and_after(reviewed.before, dataset, selection)
        answer[1:1] = review_findings(reviewed, dataset, changes)
    for_training = [*say.on_training(dataset, selection, split, tables.get("sizes"))]
    for_training += [say.on_consensus(dataset, consensus)] if consensus else []
    if report:
        from lesion_agreement.reports.audit_figures import save_figures  # matplotlib is slow to load

        write_page(
            folder / "report.html",
            "audit.html",
            dataset=dataset,
            changed_keys=changed_keys,
            answer=answer,
            for_training=for_training,
            further_habits=[sentence for sentences in habits[1:] for sentence in sentences],
            conditionings=conditionings,
            judged=len(to_redo),
            rule=say.selection_rule(selection),
            order=selection.by,
            split=split,
            values=tables,
            tables={
                name: save_table(each, folder / "tables" / name, _FORMATS) for name, each in tables.items()
            },
            fewest_lesions=FEWEST_LESIONS,
            figures=save_figures(dataset, agreement, tables.get("habits"), selection, folder / "figures"),
            cards=list(gallery_cards(dataset, to_redo, gallery)),
            n_same_lesion=len(same_lesion),
            same_lesion=side_by_side(same_lesion.head(gallery), sets),
            problems=[
                (kind, len(rows), html_table(rows.drop(columns="kind").head(_PROBLEMS_SHOWN)))
                for kind, rows in problems.groupby("kind", sort=False)
            ],
            problems_shown=_PROBLEMS_SHOWN,
        )
    return answer + for_training


def _agreement_tables(
    dataset: Dataset, agreement: pd.DataFrame, pairs: pd.DataFrame, selection: Selection
) -> dict[str, pd.DataFrame]:
    lesions = pd.Series(find_cases([dataset]), dataset.images["image_id"])
    by_level = {trait: measures.kappa_by_trait(pairs, trait) for trait in measures.MASK_TRAITS}
    by_level |= {"staple": staple_table(dataset, lesions), "habits": habit_table(dataset, lesions.to_numpy())}
    pairings = {f"{trait}_pairs": pairing_table(pairs, trait, lesions) for trait in measures.MASK_TRAITS}
    thresholds = sorted({*_THRESHOLDS, *([selection.threshold] if selection.by == "kappa" else [])})
    return {
        "reliability": reliability_table(dataset, lesions),
        "sizes": by_size(dataset, kept_by(dataset, selection)),
        "percentiles": measures.kappa_percentiles(agreement),
        "pair_percentiles": measures.pair_percentiles(pairs),
        "thresholds": measures.threshold_counts(dataset, thresholds),
        **{name: table for name, table in by_level.items() if len(table) > 1},
        **{name: table for name, table in pairings.items() if len({*table["first"], *table["second"]}) > 1},
    }
