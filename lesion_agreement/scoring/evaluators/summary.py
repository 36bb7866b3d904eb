"""What a task measures for `evaluate`, and the summary that all tasks make of it in one way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.io.problems import Problem
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.scoring import intervals
from lesion_agreement.scoring.intervals import Floats, Statistic, estimates, with_interval
from lesion_agreement.scoring.settings import EvaluateSettings
from lesion_agreement.scoring.subgroups import metadata_levels, subgroup_columns, subgroups
from lesion_agreement.tasks import TASKS

FORMAT_VERSION = 1
_IN_PIXELS = ("hd95", "assd")

Example = tuple[NDArray[np.uint8], list[Mask], Mask]  # an image, its true masks and the prediction


@dataclass(frozen=True)
class Evaluation:
    """`rows` has a table for `predictions`, and one for `baseline` with the same images in the same order."""

    rows: dict[str, pd.DataFrame]  # with image_id and group, and whatever `statistic` reads
    statistic: Statistic
    compared: list[str]  # the columns that scores.csv repeats for the baseline
    known: pd.DataFrame  # by image id, what can form subgroups
    split: str
    seen: dict[str, object]  # for the summary: what of the truth a model saw, or a review changed
    synthetic: bool
    skipped: list[Problem] = field(default_factory=list)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)  # for the summary, by role or `difference`
    unshown: tuple[str, ...] = ()  # scores that are not worth a line in the terminal
    ceiling: pd.DataFrame = field(default_factory=pd.DataFrame)
    remark: str = ""
    worst: dict[str, Example] = field(default_factory=dict)  # by image id

    def summary(self, settings: EvaluateSettings) -> dict[str, Any]:
        rows = self.rows["predictions"]
        parts = {role: estimates(self.statistic, table, settings.seed) for role, table in self.rows.items()}
        if settings.baseline:
            baseline = self.rows["baseline"]
            parts["difference"] = intervals.paired_difference(self.statistic, rows, baseline, settings.seed)
        parts = {role: part | self.facts.get(role, {}) for role, part in parts.items()}
        return {
            "format_version": FORMAT_VERSION,
            "task": settings.task,
            **parts.pop("predictions"),
            "n_images": rows["image_id"].nunique(),
            "n_groups": intervals.count_cases(rows),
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

    def subgroup_table(self, settings: EvaluateSettings) -> pd.DataFrame:
        """Return the rows of `subgroups.csv`. A baseline adds its scores and the paired differences."""
        ours, table = self.rows["predictions"], []
        known = self.known.loc[ours["image_id"].unique(), subgroup_columns(settings.by, self.known)]
        for row, ids in subgroups(known):
            found = estimates(self._beside_baseline, ours[ours["image_id"].isin(ids)], settings.seed)
            for name, value, low, high in intervals.as_table(found).itertuples():
                row |= {name: value, f"{name}_low": low, f"{name}_high": high}
            table.append(row | {"format_version": FORMAT_VERSION})
        return pd.DataFrame(table)

    def _beside_baseline(self, ours: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
        found = dict(self.statistic(ours, weights))
        if "baseline" in self.rows:
            theirs = self.statistic(self.rows["baseline"].loc[ours.index], weights)
            found |= {f"baseline_{name}": values for name, values in theirs.items()}
            found |= {f"difference_{name}": found[name] - values for name, values in theirs.items()}
        return found

    def as_text(self, summary: Mapping[str, Any]) -> pd.DataFrame:
        """Return a row for each score, with its interval."""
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
        return pd.DataFrame({"score": [name + " (px)" * in_pixels[name] for name in names]} | columns)

    def for_terminal(self, summary: dict[str, Any]) -> str:
        cases = "images" if summary["n_groups"] == summary["n_images"] else "lesions or patients"
        heading = (
            f"Scores of {summary['n_images']} {'synthetic ' * self.synthetic}images, with 95% intervals from "
            f"resampling {summary['n_groups']} {cases}:"
        )
        scores = self.as_text(summary).set_index("score").to_string(index_names=False)
        return "\n".join(filter(None, [heading, scores, comparison_verdict(summary), self.remark]))


def metadata_of(truth: pd.DataFrame, settings: EvaluateSettings) -> pd.DataFrame:
    """Return, by image id, the levels of the truth's metadata."""
    images = truth.drop_duplicates("image_id").set_index("image_id")
    cells = [row or {} for row in images["metadata"]] if settings.by else {}
    metadata = pd.DataFrame(cells, images.index, dtype=str)
    return metadata_levels(metadata.fillna(""), images["group"])


def comparison_verdict(summary: Mapping[str, Any]) -> str:
    """Say whether the files differ. Two seeds of one method may well differ too, so it names no method."""
    if "difference" not in summary:
        return ""
    task, difference = TASKS[summary["task"]], summary["difference"]
    name, label = task.main_outcome, task.outcomes[task.main_outcome].label
    gap = f"the difference is {with_interval(difference, name)}"
    verdict = f"These two sets of predictions cannot be told apart by their {label}: {gap}."
    if (difference["p_values"][name] or 1) < 0.05:
        side = "higher" if difference[name] > 0 else "lower"
        verdict = f"These predictions have a {side} {label} than the baseline's: {gap}."
    way = "import_runs and analyze" if summary["task"] == "segmentation" else "analyze"
    return (
        f"{verdict} That is about these files, not about the methods that made them: two seeds of one "
        f"training often differ too. To compare methods, give several seeds of each to {way}."
    )
