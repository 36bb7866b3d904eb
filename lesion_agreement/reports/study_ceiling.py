"""The human ceiling in a study's report."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lesion_agreement.reports.figures import PALETTE, WIDTH
from lesion_agreement.reports.study_tables import interval_text
from lesion_agreement.scoring.ceiling import ALL_ANNOTATORS, MIN_CASES
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.outcomes import describe

_MAX_PLOTTED = 30


def facts(analysis: Analysis) -> dict[str, object]:
    """What the section's text needs; nothing where the study has no ceiling."""
    ceiling = analysis.ceiling
    return {"score": describe(ceiling.score).label, "min_cases": MIN_CASES} if len(ceiling.table) else {}


def tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    table = analysis.ceiling.table
    if table.empty:
        return {}
    shown = pd.DataFrame(
        {
            "Configuration": table["configuration"],
            "Test set": table["test_set"],
            "Left out": table["annotator"],
            "Images": table["n_images"],
            "Annotator": table["human"],
            "Model": table["model"],
            "Difference": table["difference"],
            "Over images": interval_text(
                table["low"], table["high"], describe(analysis.ceiling.score).signed
            ),
        }
    )
    overall = table["annotator"] == ALL_ANNOTATORS
    return {"ceiling": shown[overall].drop(columns="Left out"), "ceiling_by_annotator": shown[~overall]}


def figure(analysis: Analysis) -> Figure | None:
    table = analysis.ceiling.table
    rows = table[table["annotator"] == ALL_ANNOTATORS] if len(table) else table
    if not 1 < len(rows) <= _MAX_PLOTTED:
        return None
    drawn = Figure(figsize=(WIDTH, 0.8 + 0.36 * len(rows)))
    axes, places = drawn.subplots(), np.arange(len(rows))
    axes.axvline(0, color=PALETTE[-1], linewidth=0.8)
    axes.hlines(places, rows["low"], rows["high"], color=PALETTE[1], linewidth=2.5)
    axes.plot(rows["difference"], places, "D", color="black", markersize=5)
    labels = rows["configuration"] + (", on " + rows["test_set"] if rows["test_set"].nunique() > 1 else "")
    axes.set_yticks(places, [textwrap.fill(label, 55, max_lines=2) for label in labels])
    name = describe(analysis.ceiling.score).label
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Model minus annotator, {name} (points)")
    axes.grid(axis="y", visible=False)
    return drawn
