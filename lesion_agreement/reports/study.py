"""Write an analysis: its CSV files, figures, tables and `report.html`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from lesion_agreement.errors import counted
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.reports import study_figures, study_tables, study_tasks
from lesion_agreement.reports.figures import house_style, save_figure
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import html_table, save_table
from lesion_agreement.scoring.ceiling import MIN_CASES
from lesion_agreement.scoring.intervals import RESAMPLES
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.findings import cautions, details, findings, seed_treatment
from lesion_agreement.study.verdicts import covered
from lesion_agreement.tasks import SEGMENTATION

_FILES = ("results.csv", "anova.csv", "anova_flat.csv", "contrasts.csv", "report.html")
_MAX_PLOTTED_DIFFERENCES = 30


def write_report(analysis: Analysis, folder: Path, source: Path | None = None) -> Path:
    """Replace an earlier analysis in `folder`, and return the page. The file `source` is never touched."""
    inputs = [source] if source else []
    with Outputs(folder, "analyze", _FILES, inputs, restated=["results.csv"]).writing() as staging:
        _write(analysis, staging)
    return folder / "report.html"


def _write(analysis: Analysis, folder: Path) -> None:
    runs = analysis.results.runs
    curves = {run.name: run.read_table("metrics") for run in runs if run.table_path("metrics").is_file()}
    write_csv(analysis.results.table, folder / "results.csv")
    write_csv(analysis.anova, folder / "anova.csv")
    write_csv(analysis.anova_flat, folder / "anova_flat.csv")
    write_csv(analysis.contrasts, folder / "contrasts.csv")
    if len(analysis.subgroups):
        write_csv(analysis.subgroups, folder / "subgroups.csv")
    if len(analysis.ceiling.table):
        write_csv(analysis.ceiling.table, folder / "ceiling.csv")
    with house_style():
        figures = {
            name: _saved(figure, folder / "figures" / name, analysis.results.synthetic)
            for name, figure in _figures(analysis, curves)
        }
    tables = {
        name: save_table(table, folder / "tables" / name, study_tables.formats(analysis, name, table))
        for name, table in _tables(analysis, curves).items()
        if not table.empty
    }
    left_out = [note for run in runs.values() for note in run.left_out]
    left_out += [note for run in runs.values() for test in run.test_sets.values() for note in test.left_out]
    write_page(
        folder / "report.html",
        "study.html",
        results=analysis.results,
        design=analysis.design,
        label=analysis.label,
        findings=findings(analysis),
        details=details(analysis),
        covered=covered(analysis),
        cautions=cautions(analysis),
        seed_treatment=seed_treatment(analysis),
        only_best=len(_for_conditioning(analysis)) < len(analysis.design.rows),
        figures=figures,
        tables=tables,
        strata=_strata(analysis),
        of_masks=analysis.results.task == SEGMENTATION,
        ceiling=analysis.ceiling,
        min_cases=MIN_CASES,
        examples=study_tasks.examples(analysis),
        classifiers=study_tasks.classifiers(analysis, folder),
        sheets=study_tasks.sample_sheets(analysis),
        left_out=list(dict.fromkeys(left_out)),
        resamples=RESAMPLES,
        counted=counted,
    )


def _saved(figure: Figure, stem: Path, synthetic: bool) -> Markup:
    if synthetic:  # that label takes the top
        for legend in figure.legends:
            legend.set_loc("outside lower center")
    return save_figure(figure, stem, stem.name.replace("_", " "), synthetic)


def _for_conditioning(analysis: Analysis) -> pd.DataFrame:
    """Choose the rows of the conditioning figure: as in the paper, the selected samples if there are any."""
    rows = analysis.design.rows
    best = rows[rows["training_set"] == "best"] if "training_set" in rows else rows
    return best if "conditioning" in best and best["conditioning"].nunique() > 1 else rows


def _figures(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    factors, runs = analysis.design.factors.names, analysis.design.runs
    primary = analysis.contrasts[analysis.contrasts["primary"]]
    if 0 < len(primary) <= _MAX_PLOTTED_DIFFERENCES:
        yield "contrasts", study_figures.contrast_figure(analysis, primary)
    yield "interaction", study_figures.interaction_figure(analysis)
    if "training_set" in factors and len(factors) > 1:
        yield "selection", study_figures.selection_figure(analysis)
    if "conditioning" in factors and len(factors) > 1:
        yield "conditioning", study_figures.conditioning_figure(analysis, _for_conditioning(analysis))
    owners = {each.name: run for run in runs.index for each in analysis.results.folders.get(run, [])}
    if shown := {name: curves[name] for name in owners if name in curves}:
        levels = runs[factors[0]] if factors else runs["seed"].rename(analysis.design.replicate)
        by_folder = levels[list(owners.values())].set_axis(list(owners))
        yield "learning_curves", study_figures.learning_figure(shown, by_folder)
    if len(analysis.residuals):
        yield "residuals", study_figures.residual_figure(analysis.residuals, analysis.results.measure)
    if 1 < len(overall := analysis.ceiling.overall) <= _MAX_PLOTTED_DIFFERENCES:
        yield "ceiling", study_figures.ceiling_figure(overall, analysis.ceiling.measure)


def _tables(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    primary = analysis.contrasts["primary"]
    return {
        "contrasts": study_tables.contrasts_table(analysis, analysis.contrasts[primary]),
        "contrasts_by_test": study_tables.contrasts_table(analysis, analysis.contrasts[~primary]),
        "contrasts_in_parts": study_tables.contrasts_table(analysis, analysis.contrasts[primary], True),
        "means": study_tables.means_table(analysis),
        "means_with_intervals": study_tables.paper_table(analysis),
        "subgroups": study_tables.subgroups_table(analysis, of_each=False),
        "subgroups_by_configuration": study_tables.subgroups_table(analysis, of_each=True),
        "shares": study_tables.shares_table(analysis.anova),
        "anova": study_tables.anova_table(analysis, analysis.anova),
        "anova_flat": study_tables.anova_table(analysis, analysis.anova_flat.drop(columns="stratum")),
        "published": study_tables.published_table(analysis),
        "checks": analysis.checks.rename(columns={"assumption": "Assumption", "test": "Test"}),
        "runs": study_tables.runs_table(analysis, curves),
        "settings": study_tables.settings_table(analysis),
        "parts": study_tasks.parts_table(analysis),
        **study_tables.ceiling_tables(analysis.ceiling),
    }


def _strata(analysis: Analysis) -> dict[str, Markup]:
    """Render the split-plot table by stratum, as the whole is too wide and too long for a page."""
    formats = study_tables.formats(analysis, "anova", analysis.anova)
    return {
        stratum: html_table(study_tables.anova_table(analysis, rows.drop(columns="stratum")), formats)
        for stratum, rows in analysis.anova.groupby("stratum", sort=False)
    }
