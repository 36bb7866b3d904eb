"""The report of `evaluate`. Only a classifier's has charts, which would double the command's time."""

from pathlib import Path

import pandas as pd

from lesion_agreement.reports.outlines import draw_prediction
from lesion_agreement.reports.page import changed_keys, embed_picture, write_page
from lesion_agreement.reports.tables import save_table, subgroups_table
from lesion_agreement.scoring.evaluators.summary import Evaluation, comparison_verdict
from lesion_agreement.scoring.intervals import with_interval
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.tasks import TASKS


def write_evaluation(
    evaluation: Evaluation, summary: dict, subgroups: pd.DataFrame, settings: EvaluateSettings, folder: Path
) -> Path:
    task, tables, sections = TASKS[settings.task], {}, {}
    main = task.main_outcome
    if settings.task == "diagnosis":
        from lesion_agreement.reports.diagnosis import diagnosis_section  # matplotlib is slow to load

        for role, rows in evaluation.rows.items():
            name, found = "" if role == "predictions" else role, summary.get(role, summary)
            sections[role] = diagnosis_section(rows, folder, name, settings.seed, evaluation.synthetic, found)
    if settings.baseline or not sections:
        stem = folder / "tables" / ("comparison" if sections else "scores")
        tables["scores"] = save_table(evaluation.as_text(summary), stem)
    if len(subgroups):
        scores = {
            main: (task.outcomes[main].label, "{:.3f}".format),
            "hd95": ("HD95 (px)", "{:.1f}".format),
            f"difference_{main}": ("Gain over the baseline", "{:+.3f}".format),
        }
        tables["subgroups"] = save_table(subgroups_table(subgroups, scores), folder / "tables" / "subgroups")
    return write_page(
        folder / "report.html",
        "evaluation.html",
        summary=summary,
        settings=settings,
        changed_keys=changed_keys(settings.data),
        names={role: path.name for role, path in settings.folders().items()},
        headline=with_interval(summary, main),
        images=evaluation.rows["predictions"].set_index("image_id"),
        threshold=CHALLENGE_THRESHOLD,
        verdict=comparison_verdict(summary),
        remark=evaluation.remark,
        unshown=evaluation.unshown,
        tables=tables,
        sections=sections,
        pictures={
            name: embed_picture(draw_prediction(*each), name) for name, each in evaluation.worst.items()
        },
    )
