"""The audit's files: agreement.csv, and the report with its figures and tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from markupsafe import Markup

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
from lesion_agreement.reports.audit_findings import (
    consensus_finding,
    findings,
    habit_findings,
    problem_table,
    selection_rule,
    without_folders,
)
from lesion_agreement.reports.audit_gallery import gallery_cards
from lesion_agreement.reports.audit_pairs import same_lesion_finding, same_lesion_table, side_by_side
from lesion_agreement.reports.audit_review import before_and_after, change_table, review_findings
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import html_table, save_table
from lesion_agreement.scoring.reliability import by_size, reliability_table

FORMAT_VERSION = 1
FILES = ("agreement.csv", "pairs.csv", "worklist.csv", "problems.csv", "same_lesion.csv")
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_ROWS_SHOWN = 10  # of the worklist, and of each kind of problem
_ANNOTATORS_SHOWN = 20
_FORMATS = {"threshold": "g", "share kept": ".1%", "dropped share": ".0%", "hd95": ".1f", "assd": ".1f"}


def write_audit(
    dataset: Dataset,
    folder: Path,
    *,
    conditionings: Sequence[Conditioning],
    selection: Selection,
    split: PreparedData | UserError,
    others: Mapping[str, Dataset],
    gallery: int,
    changed_keys: Sequence[str] = (),
    consensus: Consensus | None = None,
    reviewed: Reviewed | None = None,
    report: bool = True,
) -> list[str]:
    """Write the audit into the empty `folder`, and return its findings. `conditionings` begins with `none`.

    `split` is what `train` makes of the data, or the error that it would stop with. `others` are
    `data.extra` and the test sets, by their keys. `changed_keys` are the `data.*` settings that a reader
    must know of, such as filters. `consensus` names the masks that were exported beside the report.
    `reviewed` is what `dataset` was before its review.
    """
    agreement, pairs = measures.agreement_table(dataset, conditionings), measures.pair_table(dataset)
    problems = problem_table(dataset)
    sets = {"data.root": dataset, **others}
    same_lesion = same_lesion_table(sets)
    lesions = pd.Series(find_cases([dataset]), dataset.images["image_id"])
    habits = habit_table(dataset, lesions.to_numpy())
    to_redo = worklist(dataset, selection)
    to_redo[["image"]] = without_folders(to_redo[["image"]], dataset)
    summaries = {"mask_counts": measures.mask_counts(dataset)}
    if len(pairs):
        summaries |= _agreement_summaries(dataset, agreement, pairs, selection, lesions)
    if len(habits):
        summaries["habits"] = habits
    sentences = findings(dataset, agreement, selection, problems, split, habits, summaries)
    sentences += [same_lesion_finding(same_lesion)] if len(same_lesion) else []
    sentences += [consensus_finding(dataset, consensus)] if consensus else []

    stamp = {"mask_size": dataset.mask_size, "synthetic": dataset.synthetic, "format_version": FORMAT_VERSION}
    write_csv(agreement.assign(**stamp), folder / "agreement.csv")
    write_csv(pairs.assign(**stamp), folder / "pairs.csv")
    write_csv(to_redo.assign(**stamp), folder / "worklist.csv")
    write_csv(problems, folder / "problems.csv")
    write_csv(same_lesion, folder / "same_lesion.csv")

    if isinstance(split, PreparedData):
        summaries["training_sets"] = measures.split_counts(split.images, kept_by(split.pool, selection))
    if reviewed:
        changes = change_table(reviewed, dataset)
        write_csv(changes.assign(**stamp), folder / "changes.csv")
        summaries["review"] = before_and_after(reviewed.before, dataset, selection)
        sentences = [*review_findings(reviewed, dataset, changes), *sentences]
    if not report:
        return sentences
    from lesion_agreement.reports.audit_figures import save_figures  # matplotlib is slow to load

    tables = {
        name: save_table(table, folder / "tables" / name, _FORMATS) for name, table in summaries.items()
    }
    if "staple" in summaries:
        tables["staple"] = html_table(summaries["staple"].nlargest(_ANNOTATORS_SHOWN, "masks").sort_index())
    tables["worklist"] = _worklist_head(to_redo)
    write_page(
        folder / "report.html",
        "audit.html",
        dataset=dataset,
        changed_keys=changed_keys,
        findings=sentences,
        conditionings=conditionings,
        judged=int((dataset.images["n_masks"] > 1).sum()),
        n_unnamed=int((dataset.masks["annotator"] == "").sum()),
        order=selection.by,
        rule=selection_rule(selection),
        split=split,
        tables=tables,
        habits=set(habits["habit"]),
        further_habits=[each for each in habit_findings(habits) if each not in sentences],
        fewest_lesions=FEWEST_LESIONS,
        figures=save_figures(dataset, agreement, habits, selection, folder / "figures"),
        cards=gallery_cards(dataset, gallery),
        n_same_lesion=len(same_lesion),
        same_lesion=side_by_side(same_lesion.head(gallery), sets),
        problems=[
            (kind, len(rows), html_table(rows.drop(columns="kind").head(_ROWS_SHOWN)))
            for kind, rows in problems.groupby("kind", sort=False)
        ],
        problems_shown=_ROWS_SHOWN,
    )
    return sentences


def _agreement_summaries(
    dataset: Dataset, agreement: pd.DataFrame, pairs: pd.DataFrame, selection: Selection, lesions: pd.Series
) -> dict[str, pd.DataFrame]:
    by_trait = {trait: measures.kappa_by_trait(pairs, trait) for trait in measures.MASK_TRAITS}
    by_trait["staple"] = staple_table(dataset, lesions)
    pairings = {f"{trait}_pairs": pairing_table(pairs, trait, lesions) for trait in measures.MASK_TRAITS}
    thresholds = sorted({*_THRESHOLDS, *([selection.threshold] if selection.by == "kappa" else [])})
    return {
        "reliability": reliability_table(dataset, lesions),
        "sizes": by_size(dataset, kept_by(dataset, selection)),
        "percentiles": measures.kappa_percentiles(agreement),
        "pair_percentiles": measures.pair_percentiles(pairs),
        "thresholds": measures.threshold_counts(dataset, thresholds),
        **{trait: table for trait, table in by_trait.items() if len(table) > 1},
        **{name: table for name, table in pairings.items() if len({*table["first"], *table["second"]}) > 1},
    }


def _worklist_head(to_redo: pd.DataFrame) -> Markup:
    head = to_redo.head(_ROWS_SHOWN)
    odd = head["odd_annotator"].where(head["odd_annotator"] != "", head["odd_mask"])
    shown = head[["rank", "image_id", "n_masks", "kappa", "dice", "hd95"]]
    if (odd != "").any():
        shown = shown.assign(**{"odd mask": odd, "kappa without it": head["kappa_without_odd"]})
    return html_table(shown.rename(columns={"image_id": "image", "n_masks": "masks"}), _FORMATS)
