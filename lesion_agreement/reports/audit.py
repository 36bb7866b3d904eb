"""The audit's files: agreement.csv, and the report with its figures and tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from lesion_agreement.data import agreement as measures
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.preparation import PreparedData
from lesion_agreement.data.selection import Selection
from lesion_agreement.errors import UserError
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.reports.audit_figures import plot_conditionings, plot_kappas, plot_thresholds
from lesion_agreement.reports.audit_findings import findings, selection_rule
from lesion_agreement.reports.audit_gallery import gallery_cards
from lesion_agreement.reports.audit_problems import problem_table
from lesion_agreement.reports.figures import save_figure
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import html_table, save_table, write_csv

FORMAT_VERSION = 1
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_PROBLEMS_SHOWN = 10  # of each kind
# Not every data set gets all of these, and one left by an earlier audit would pass for this one's.
_OPTIONAL_FILES = {
    "figures": ("conditionings", "kappas", "thresholds"),
    "tables": ("training_sets", "percentiles", "thresholds", *measures.MASK_TRAITS),
}


def write_audit(
    dataset: Dataset,
    folder: Path,
    *,
    conditionings: Sequence[Conditioning],
    selection: Selection,
    split: PreparedData | UserError,
    gallery: int,
    changed_keys: Sequence[str] = (),
) -> list[str]:
    """Write the audit into `folder`, and return its findings. `conditionings` begins with `none`.

    `split` is what `train` makes of the data, or the error that it would stop with. `changed_keys`
    are the `data.*` settings that a reader must know of, such as filters.
    """
    agreement, pairs = measures.agreement_table(dataset, conditionings), measures.pair_table(dataset)
    problems = problem_table(dataset)
    sentences = findings(dataset, agreement, selection, problems, split)

    stamp = {"mask_size": dataset.mask_size, "synthetic": dataset.synthetic, "format_version": FORMAT_VERSION}
    write_csv(agreement.assign(**stamp), folder / "agreement.csv")
    write_csv(pairs.assign(**stamp), folder / "pairs.csv")
    write_csv(problems, folder / "problems.csv")
    _remove_optional_files(folder)

    summaries = {"mask_counts": measures.mask_counts(dataset)}
    if isinstance(split, PreparedData):
        summaries["training_sets"] = measures.split_counts(split.images, selection)
    if len(pairs):
        summaries |= _agreement_summaries(dataset, agreement, pairs, selection)
    formats = {"threshold": "g", "share kept": ".1%"}
    write_page(
        folder / "report.html",
        "audit.html",
        dataset=dataset,
        changed_keys=changed_keys,
        findings=sentences,
        conditionings=conditionings,
        judged=int((dataset.images["n_masks"] > 1).sum()),
        rule=selection_rule(selection),
        split=split,
        tables={
            name: save_table(table, folder / "tables" / name, formats) for name, table in summaries.items()
        },
        figures=_save_figures(dataset, agreement, selection, folder / "figures"),
        cards=gallery_cards(dataset, gallery),
        problems=[
            (kind, len(rows), html_table(rows.drop(columns="kind").head(_PROBLEMS_SHOWN)))
            for kind, rows in problems.groupby("kind", sort=False)
        ],
        problems_shown=_PROBLEMS_SHOWN,
    )
    return sentences


def _agreement_summaries(
    dataset: Dataset, agreement: pd.DataFrame, pairs: pd.DataFrame, selection: Selection
) -> dict[str, pd.DataFrame]:
    by_trait = {trait: measures.kappa_by_trait(pairs, trait) for trait in measures.MASK_TRAITS}
    return {
        "percentiles": measures.kappa_percentiles(agreement),
        "thresholds": measures.threshold_counts(dataset, sorted({*_THRESHOLDS, selection.threshold})),
        **{trait: table for trait, table in by_trait.items() if len(table) > 1},
    }


def _save_figures(
    dataset: Dataset, agreement: pd.DataFrame, selection: Selection, folder: Path
) -> dict[str, Markup]:
    figures = {}
    conditionings = list(agreement["conditioning"].unique())
    if len(conditionings) > 1:
        figures["conditionings"] = plot_conditionings(dataset, conditionings), "Masks under each conditioning"
    if agreement["kappa"].notna().any():
        threshold = None if selection.ids or selection.keep_fraction else selection.threshold
        figures["kappas"] = plot_kappas(agreement, threshold), "Distributions of kappa"
        figures["thresholds"] = plot_thresholds(agreement, threshold), "Images kept by each threshold"
    if dataset.synthetic:  # a figure travels without its page
        for figure, _ in figures.values():
            figure.suptitle("Synthetic data", x=0.99, ha="right", fontsize=8, color="0.4")
    return {name: save_figure(figure, folder / name, alt) for name, (figure, alt) in figures.items()}


def _remove_optional_files(folder: Path) -> None:
    for kind, suffixes in (("figures", ("png", "pdf")), ("tables", ("csv", "tex"))):
        for name in _OPTIONAL_FILES[kind]:
            for suffix in suffixes:
                (folder / kind / f"{name}.{suffix}").unlink(missing_ok=True)
