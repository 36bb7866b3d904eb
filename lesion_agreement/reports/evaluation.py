"""The report of `evaluate` on lesion masks. It draws no chart, which would double the command's time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lesion_agreement.reports.outlines import draw_prediction
from lesion_agreement.reports.page import embed_picture, write_page
from lesion_agreement.reports.tables import save_table
from lesion_agreement.scoring.evaluators.summary import Evaluation, comparison_verdict
from lesion_agreement.scoring.intervals import with_interval
from lesion_agreement.scoring.segmentation import CHALLENGE_THRESHOLD
from lesion_agreement.scoring.subgroups import range_text


def write_evaluation(evaluation: Evaluation, summary: Mapping[str, Any], folder: Path) -> Path:
    tables = {"scores": save_table(evaluation.as_text(summary), folder / "tables" / "scores")}
    if len(subgroups := evaluation.tables["subgroups"]):
        tables["subgroups"] = save_table(_subgroups(subgroups), folder / "tables" / "subgroups")
    images = evaluation.rows["predictions"]
    cards = [
        (embed_picture(draw_prediction(*drawing), image_id), images.set_index("image_id").loc[image_id])
        for image_id, drawing in evaluation.worst.items()
    ]
    return write_page(
        folder / "report.html",
        "evaluation.html",
        summary=summary,
        names={role: Path(summary["settings"][role]).name for role in evaluation.rows},
        headline=with_interval(summary, "jaccard"),
        n_failed=int((images["jaccard"] < CHALLENGE_THRESHOLD).sum()),
        threshold=CHALLENGE_THRESHOLD,
        verdict=comparison_verdict(summary),
        remark=evaluation.remark,
        tables=tables,
        cards=cards,
    )


def _subgroups(rows: pd.DataFrame) -> pd.DataFrame:
    def text(name: str, style: str) -> pd.Series:
        value, low, high = (
            rows[name + end].dropna().map(style.format).astype(str) for end in ("", "_low", "_high")
        )
        return value.str.cat(" [" + low + ", " + high + "]", na_rep="")

    shown = {"By": rows["by"], "Level": rows["level"], "Range": range_text(rows), "Images": rows["n_images"]}
    shown |= {"Jaccard": text("jaccard", "{:.3f}"), "HD95 (px)": text("hd95", "{:.1f}")}
    if "difference_jaccard" in rows:
        shown["Jaccard less the baseline's"] = text("difference_jaccard", "{:+.3f}")
    return pd.DataFrame(shown)
