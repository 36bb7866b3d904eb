"""Write an analysis: its CSV files, figures, tables and `report.html`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress
from lesion_agreement.reports import study_figures
from lesion_agreement.reports.comparison import write_comparison
from lesion_agreement.reports.diagnosis import diagnosis_section
from lesion_agreement.reports.examples import example_figures
from lesion_agreement.reports.figures import house_style, save_figure
from lesion_agreement.reports.methods import write_methods
from lesion_agreement.reports.page import embed_image, write_page
from lesion_agreement.reports.study_tables import formats, study_tables
from lesion_agreement.reports.tables import save_table
from lesion_agreement.scoring.ceiling import MIN_CASES
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.findings import cautions, details, summary
from lesion_agreement.study.run_scores import score_rows
from lesion_agreement.study.verdicts import covered, reservations
from lesion_agreement.study.wording import renamed, test_set_name

_FILES = ("results.csv", "anova.csv", "anova_flat.csv", "contrasts.csv", "methods.md", "report.html")
_MAX_PLOTTED_DIFFERENCES = 45
_MAX_CLASSIFIERS = 6  # each takes seconds


def write_report(analysis: Analysis, folder: Path, source: Path | None = None) -> Path:
    """Replace an earlier analysis in `folder`, and return the page. The file `source` is never touched."""
    inputs = [source] if source else []
    with Outputs(folder, "analyze", _FILES, inputs, restated=["results.csv"]).writing() as staging:
        _write(analysis, staging)
    return folder / "report.html"


@house_style()
def _write(analysis: Analysis, folder: Path) -> None:
    runs, synthetic = analysis.results.runs, analysis.results.synthetic
    curves = {run.name: run.read_table("metrics") for run in runs if run.table_path("metrics").is_file()}
    write_csv(analysis.results.table, folder / "results.csv")
    write_csv(analysis.anova, folder / "anova.csv")
    write_csv(analysis.anova_flat, folder / "anova_flat.csv")
    write_csv(analysis.contrasts, folder / "contrasts.csv")
    further = {"subgroups": analysis.subgroups, "subgroup_contrasts": analysis.subgroup_contrasts}
    for name, table in (further | {"ceiling": analysis.ceiling.table}).items():
        if len(table):
            write_csv(table, folder / f"{name}.csv")
    figures, examples = {}, []
    for name, figure in _figures(analysis, curves):
        figures[name] = save_figure(figure, folder / "figures" / name, name, synthetic)
    for name, figure, ids in example_figures(analysis):
        picture = save_figure(figure, folder / "figures" / f"examples_{name}", name, synthetic)
        examples.append((test_set_name(analysis, name), picture, ids))
    write_comparison(analysis, folder)
    tables = {
        name: save_table(table, folder / "tables" / name, formats(analysis))
        for name, table in study_tables(analysis, curves).items()
    }
    left_out = [note for run in runs.values() for note in run.left_out]
    left_out += [note for run in runs.values() for test in run.test_sets.values() for note in test.left_out]
    write_page(
        folder / "report.html",
        "study.html",
        analysis=analysis,
        summary=summary(analysis),
        reservations=reservations(analysis),
        details=details(analysis),
        covered=covered(analysis),
        cautions=cautions(analysis),
        figures=figures,
        tables=tables,
        min_cases=MIN_CASES,
        examples=examples,
        classifiers=_classifiers(analysis, folder),
        sheets=_kept_pictures(analysis, "samples.jpg"),
        earlier_examples={} if examples else _kept_pictures(analysis, "examples/*.jpg"),  # up to 0.3.0
        methods=write_methods(analysis, folder).read_text(encoding="utf-8"),
        left_out=list(dict.fromkeys(left_out)),
    )


def _figures(analysis: Analysis, curves: dict[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    plotted = {"contrasts": analysis.stated}
    if len(parts := analysis.subgroup_contrasts):
        plotted |= {f"subgroups{n}": rows for n, (_, rows) in enumerate(parts.groupby("by", sort=False), 1)}
    for name, rows in plotted.items():
        if 0 < len(rows) <= _MAX_PLOTTED_DIFFERENCES:
            yield name, study_figures.contrast_figure(analysis, rows)
    yield "interaction", study_figures.interaction_figure(analysis)
    yield from study_figures.paper_figures(analysis)
    if curves:
        yield "learning_curves", study_figures.learning_figure(analysis, curves)


def _classifiers(analysis: Analysis, folder: Path) -> dict[str, Markup]:
    """Describe the best classifiers, by title, and write the figures and tables of each."""
    results, sections = analysis.results, dict[str, Markup]()
    if results.task != "diagnosis" or not results.runs:
        return sections
    groups = analysis.design.stated.groupby(["configuration", "test_set"], sort=False)
    # They go by rank within each test set, so that an easy one does not take every place.
    means = groups["score"].mean().groupby("test_set")
    ranks = means.rank(method="first", ascending=results.measure.better == "lower")
    chosen = ranks.sort_values(kind="stable").index[:_MAX_CLASSIFIERS]
    for number, (configuration, name) in enumerate(Progress(chosen, "Describing classifiers"), 1):
        tests = groups.get_group((configuration, name))
        runs = [each for run in tests["run"] for each in results.folders[run]]
        stored = pd.concat(score_rows(run, results.task) for run in runs)
        predictions = stored[stored["test_set"] == tests["stored_name"].iloc[0]].reset_index(drop=True)
        title = f"{number}. {renamed(analysis, configuration)}, on {renamed(analysis, name, 'test_set')}"
        synthetic = bool((tests["synthetic"] == "true").any())
        sections[title] = diagnosis_section(predictions, folder, f"classifier{number}", synthetic=synthetic)
    return sections


def _kept_pictures(analysis: Analysis, pattern: str) -> dict[str, dict[str, Markup]]:
    """Return the JPEG files of each configuration's median run, by run and by their name."""
    design, folders = analysis.design, analysis.results.folders
    means = pd.DataFrame(design.scores[:, :, 0], design.runs.index).mean(axis=1)
    medians = (
        runs.sort_values().index[len(runs) // 2]
        for _, runs in means.groupby(design.configurations, sort=False)
    )
    return {
        renamed(analysis, analysis.label(folder)): {
            path.stem: embed_image(path.read_bytes(), "image/jpeg", path.stem) for path in paths
        }
        for folder in (folders[name][0] for name in medians if name in folders)
        if (paths := sorted(folder.path.glob(pattern)))
    }
