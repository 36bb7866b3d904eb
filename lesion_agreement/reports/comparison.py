"""`comparison.tex` and `comparison.csv`: methods by scores for each test set."""

from pathlib import Path

import pandas as pd

from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.reports.page import write_page
from lesion_agreement.reports.tables import latex_table, latex_text, with_intervals
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.outcomes import describe
from lesion_agreement.study.wording import method_name, test_set_name, unit_name


def write_comparison(analysis: Analysis, folder: Path) -> None:
    table = analysis.comparison
    table = table.assign(method=[method_name(analysis, name) for name in table["configuration"]])
    write_csv(table, folder / "comparison.csv")
    tables = []
    for test_set, rows in table.set_index("configuration").groupby("test_set"):
        shown = rows[["method", "runs"]].groupby(level=0, sort=False).first().rename(columns=str.title)
        for outcome, own in rows.groupby("outcome", sort=False):
            style = describe(outcome).shown
            shown[score_name(analysis, outcome)] = with_intervals(own[["mean", "low", "high"]], style)
        tables.append((latex_text(_caption(analysis, test_set, rows)), latex_table(shown)))
    write_page(folder / "comparison.tex", "comparison.tex", tables=tables)


def score_name(analysis: Analysis, outcome: str) -> str:
    """Name a score, with its unit and direction where they are not obvious."""
    measure = analysis.results.measure if outcome == analysis.results.outcome else describe(outcome)
    remarks = ", ".join(filter(None, [unit_name(analysis, outcome), measure.direction]))
    return measure.label + f" ({remarks})" * bool(remarks)


def intervals_cover(analysis: Analysis, rows: pd.DataFrame) -> str:
    """Say what the intervals of these rows of the comparison cover."""
    replicates, known = f"the variation between {analysis.design.replicate}s", rows[rows["low"].notna()]
    if not known["covers_images"].any():
        return f"The 95% intervals cover {replicates}, and not the choice of test images." * (len(known) > 0)
    sentence = "The 95% intervals cover the choice of test images"
    if (is_repeated := known["runs"] > 1).any():
        sentence += f" and {replicates}" + " where a method has several runs" * (not is_repeated.all())
    if others := [describe(each).label for each in known["outcome"][~known["covers_images"]].unique()]:
        sentence += f"; those of {' and '.join(others)} do not cover the images"
    return f"{sentence}."


def _caption(analysis: Analysis, test_set: str, rows: pd.DataFrame) -> str:
    design = analysis.design
    tests, conditioning = design.rows[design.rows["test_set"] == test_set], design.conditioning
    scores = ", ".join(describe(outcome).label for outcome in rows["outcome"].unique())
    name = test_set_name(analysis, test_set)
    is_one_set = tests["test_digest"].nunique() == 1
    size = f" ({tests['n_images'].iloc[0]:,.0f} images)" if analysis.results.runs and is_one_set else ""
    sentences = [
        f"{name[:1].upper()}{name[1:]}{size}. The scores ({scores}) are means over each method's runs.",
        "The data is synthetic." * (tests["synthetic"] == "true").any().item(),
        f"The test masks are conditioned by {conditioning}." * (conditioning != "none"),
        "Not all runs were tested on the same images." * (not is_one_set),
        *(f"The runs differ in {key}, so their scores do not all compare." for key in design.scoring_keys),
        intervals_cover(analysis, rows),
    ]
    return " ".join(filter(None, sentences))
