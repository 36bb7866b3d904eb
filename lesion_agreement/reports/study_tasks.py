"""The parts of a study's report that belong to one task."""

from pathlib import Path

import pandas as pd
from markupsafe import Markup

from lesion_agreement.progress import Progress
from lesion_agreement.reports.diagnosis import diagnosis_section
from lesion_agreement.reports.page import embed_image
from lesion_agreement.runs.folder import RunFolder
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.run_scores import score_rows
from lesion_agreement.tasks import SEGMENTATION


def parts_table(analysis: Analysis) -> pd.DataFrame:
    """A row per configuration and test set, and a column per class or attribute."""
    design = analysis.design
    parts = {
        (design.configurations[row.run], row.test_set, row.run): test.parts
        for row in design.rows.itertuples()
        if (test := analysis.results.test_of(row)) and test.parts
    }
    if not parts:
        return pd.DataFrame()
    table = pd.DataFrame(list(parts.values()), pd.MultiIndex.from_tuples(parts))
    means = table.groupby(level=[0, 1], sort=False).mean()
    return means.reset_index(names=["Configuration", "Test set"], allow_duplicates=True)


def classifiers(analysis: Analysis, folder: Path) -> dict[str, Markup]:
    """Describe the best configuration on each test set, by title, and write its figures and tables."""
    results, design, sections = analysis.results, analysis.design, dict[str, Markup]()
    if results.task != "diagnosis" or not results.runs:
        return sections
    for name, tests in Progress(design.rows.groupby("test_set", sort=False), "Describing classifiers"):
        configurations = tests["run"].map(design.configurations)
        means = tests["score"].groupby(configurations).mean()
        best = means.idxmin() if results.measure.better == "lower" else means.idxmax()
        runs = [each for run in tests["run"][configurations == best] for each in results.folders[run]]
        rows = pd.concat([score_rows(run, results.task) for run in runs], ignore_index=True)
        rows = rows[rows["test_set"] == tests["stored_name"].iloc[0]]
        sections[f"{best}, on {name}"] = diagnosis_section(
            rows, folder, f"classifier{len(sections) + 1}", synthetic=results.synthetic
        )
    return sections


def sample_sheets(analysis: Analysis) -> dict[str, Markup]:
    """Return the sample sheet of each configuration's median generator, by run."""
    if analysis.results.task != "synthesis":
        return {}
    return {
        folder.name: embed_image(path.read_bytes(), "image/jpeg", "Sample sheet with synthetic lesions")
        for folder in _median_runs(analysis, pd.Series(analysis.design.configurations))
        if (path := folder.path / "samples.jpg").is_file()
    }


def examples(analysis: Analysis) -> dict[str, list[tuple[Markup, str, str]]]:
    """Return the pictures, captions and image ids of a segmentation study, by run."""
    results = analysis.results
    if results.task != SEGMENTATION or not results.runs:
        return {}
    shown: dict[str, list[tuple[Markup, str, str]]] = {}
    for folder in _median_runs(analysis, analysis.design.runs["model"]):
        for name, test in results.runs[folder].test_sets.items():
            terms = results.tests[folder.name, name, test.conditionings[0]].terms
            scores = {} if terms is None else terms[results.outcome]
            for rank, image_id in test.examples.items():
                if (path := folder.example(name, rank)).is_file():
                    score = f", {results.measure.label} {scores[image_id]:.3f}" if image_id in scores else ""
                    picture = embed_image(path.read_bytes(), "image/jpeg", image_id)
                    shown.setdefault(folder.name, []).append((picture, f"{name}, {rank}{score}", image_id))
    return shown


def _median_runs(analysis: Analysis, levels: pd.Series) -> list[RunFolder]:
    """Choose each level's median run, which flatters none. A cross-validation gives its first fold."""
    design, folders = analysis.design, analysis.results.folders
    means = pd.Series(design.scores[:, :, 0].mean(axis=1), design.runs.index)
    names = (runs.sort_values().index[len(runs) // 2] for _, runs in means.groupby(levels, sort=False))
    return [folders[name][0] for name in names if name in folders]
