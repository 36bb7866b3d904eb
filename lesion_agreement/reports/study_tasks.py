"""The parts of a study's report that belong to one task."""

from dataclasses import dataclass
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

_MAX_CLASSIFIERS = 6  # each takes seconds, and three figures


@dataclass(frozen=True)
class Classifiers:
    sections: dict[str, Markup]  # by title, the best first
    n_possible: int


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


def classifiers(analysis: Analysis, folder: Path) -> Classifiers:
    """Describe the best classifiers, and write the figures and tables of each."""
    results, rows = analysis.results, analysis.design.rows
    if results.task != "diagnosis" or not results.runs:
        return Classifiers({}, 0)
    groups = rows.groupby([rows["run"].map(analysis.design.configurations), "test_set"], sort=False)
    means = groups["score"].mean()
    # By rank within each test set, so that an easy one does not take every place.
    ranks = means.groupby("test_set").rank(method="first", ascending=results.measure.better == "lower")
    chosen = ranks.sort_values(kind="stable").index[:_MAX_CLASSIFIERS]
    sections = {}
    for number, key in enumerate(Progress(chosen, "Describing classifiers"), 1):
        tests = groups.get_group(key)
        stored = (
            (score_rows(run, results.task), row.stored_name)
            for row in tests.itertuples()
            for run in results.folders[row.run]
        )
        predictions = pd.concat(
            [table[table["test_set"] == name] for table, name in stored], ignore_index=True
        )
        synthetic = bool((tests["synthetic"] == "true").any())
        sections[f"{number}. {key[0]}, on {key[1]}"] = diagnosis_section(
            predictions, folder, f"classifier{number}", synthetic=synthetic
        )
    return Classifiers(sections, len(means))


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
