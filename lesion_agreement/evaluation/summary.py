"""What a task measures for `evaluate`, and the summary that all tasks make of it in one way."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lesion_agreement.data.problems import Problem
from lesion_agreement.scoring.intervals import (
    Statistic,
    count_cases,
    estimates,
    paired_difference,
    with_interval,
)
from lesion_agreement.scoring.settings import EvaluateSettings

FORMAT_VERSION = 1
_IN_PIXELS = ("hd95", "assd")


@dataclass(frozen=True)
class Evaluation:
    """`rows` has a table for `predictions`, and one for `baseline` with the same images in the same order."""

    rows: dict[str, pd.DataFrame]  # with image_id and group, and whatever `statistic` reads
    statistic: Statistic
    compared: list[str]  # the columns that scores.csv repeats for the baseline
    split: str
    seen: dict[str, object]  # for the summary: what of the truth a model saw, or a review changed
    synthetic: bool
    skipped: list[Problem] = field(default_factory=list)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)  # for the summary, by role or `difference`
    unshown: tuple[str, ...] = ()  # scores that are not worth a line in the terminal
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # further files, by name
    remark: str = ""

    def summary(self, settings: EvaluateSettings) -> dict[str, Any]:
        rows = self.rows["predictions"]
        parts = {role: estimates(self.statistic, table, settings.seed) for role, table in self.rows.items()}
        if settings.baseline:
            baseline = self.rows["baseline"]
            parts["difference"] = paired_difference(self.statistic, rows, baseline, settings.seed)
        parts = {role: part | self.facts.get(role, {}) for role, part in parts.items()}
        return {
            "format_version": FORMAT_VERSION,
            "task": settings.task,
            **parts.pop("predictions"),
            "n_images": rows["image_id"].nunique(),
            "n_groups": count_cases(rows),
            "split": self.split,
            **self.seen,
            "synthetic": self.synthetic,
            "skipped": [str(problem) for problem in self.skipped],
            "settings": settings.model_dump(mode="json", exclude={"data": {"size", "mask_size"}}),
            **parts,
        }

    def scores_table(self) -> pd.DataFrame:
        table = self.rows["predictions"]
        if "baseline" in self.rows:
            table = table.join(self.rows["baseline"][self.compared].add_prefix("baseline_"))
        return table.assign(synthetic=self.synthetic, format_version=FORMAT_VERSION)

    def for_terminal(self, summary: dict[str, Any]) -> str:
        names = [name for name in summary["intervals"] if name not in self.unshown]
        in_pixels = {name: summary["task"] == "segmentation" and name.endswith(_IN_PIXELS) for name in names}
        parts = {"predictions": summary} | {
            key: summary[key] for key in ("baseline", "difference") if key in summary
        }
        columns = {
            title: [with_interval(part, name, 2 if in_pixels[name] else 4) for name in names]
            for title, part in parts.items()
        }
        if "difference" in summary:
            columns["p"] = [
                f"{p:.4f}" if (p := summary["difference"]["p_values"][name]) else "" for name in names
            ]
        table = pd.DataFrame(columns, [name + " (px)" * in_pixels[name] for name in names]).to_string()
        cases = "images" if summary["n_groups"] == summary["n_images"] else "lesions or patients"
        return (
            f"Scores of {summary['n_images']} {'synthetic ' * self.synthetic}images, with 95% intervals from "
            f"resampling {summary['n_groups']} {cases}:\n{table}\n{self.remark}"
        ).rstrip()
