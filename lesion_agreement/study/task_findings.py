"""The findings and cautions that belong to one task."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lesion_agreement.errors import some_of
from lesion_agreement.scoring.ceiling import ALL_ANNOTATORS
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.design import Design
from lesion_agreement.study.outcomes import REAL, UNTRAINED, describe
from lesion_agreement.study.results import counted
from lesion_agreement.tasks import Outcome


def findings(analysis: Analysis) -> list[str]:
    return [
        *_yardstick(analysis.design, analysis.results.measure),
        *_ceiling(analysis),
        *_untrained(analysis),
    ]


def cautions(analysis: Analysis) -> list[str]:
    runs, sentences = analysis.design.runs, []
    targets = [record.settings.get("target") for record in analysis.results.runs.values()]
    if "staple" in [*targets, *runs.get("target", [])]:
        sentences.append(
            "target=staple estimates each annotator's reliability from one image's masks. Two masks barely "
            "identify it: nothing says who is right, and where one lies inside the other, the ring "
            "between them gets 0.5, as in the soft mean."
        )
    if lacking := analysis.ceiling.lacking:
        sentences.append(
            f"The human ceiling lacks {counted(len(lacking), 'run')} with no pairs.csv for a test set "
            f"({some_of(lacking, 3)}). To add one, delete its counts.csv and repeat its train command, "
            "which scores it again without training."
        )
    if analysis.results.outcome == "distance":
        sentences.append(
            "A small distance says that the synthetic images resemble real ones to one network. It does not "
            "say that they are medically right, or that they help a classifier."
        )
    return sentences


def _yardstick(design: Design, measure: Outcome) -> list[str]:
    means = measure.scale * design.scores.mean(axis=(0, 1))
    first, *others = design.test_conditionings
    if not others:
        return []
    shifts = ", ".join(
        f"{name} {measure.signed(mean - means[0])}" for name, mean in zip(others, means[1:], strict=True)
    )
    return [
        "Conditioning the test masks changes the yardstick, not the predictions, so it is never an "
        f"improvement. {'In points against' if measure.is_share else 'Against'} {first}: {shifts}."
    ]


def _ceiling(analysis: Analysis) -> list[str]:
    """A sentence per test set. Of several configurations it names both ends, as the best alone flatters."""
    table, name = analysis.ceiling.table, describe(analysis.ceiling.score).label
    if table.empty:
        return []
    sentences = []
    for test_set, rows in table[table["annotator"] == ALL_ANNOTATORS].groupby("test_set", sort=False):
        lowest, *others = rows.sort_values("difference").itertuples()
        if others:
            gaps = f"from {_gap(lowest)} with {lowest.configuration} to {_gap(others[-1])} with "
            gaps += others[-1].configuration
        else:
            gaps = _gap(lowest)
        human = _one_or_range(f"{score:.3f}" for score in sorted(rows["human"]))
        images = _one_or_range(f"{number:,}" for number in sorted(rows["n_images"]))
        sentences.append(
            f"Human ceiling on {test_set} (images with several annotators: {images}): an annotator's {name} "
            f"against the remaining masks is {human}. Against the same masks, model minus annotator "
            f"is {gaps}."
        )
    if (table.loc[table["annotator"] == ALL_ANNOTATORS, "difference"] > 0).any():
        sentences[-1] += (
            " A model trained towards the annotators' average can agree with each of them better than they "
            "agree with each other, without being more correct."
        )
    return sentences


def _gap(row: Any) -> str:
    interval = "" if np.isnan(row.low) else f" (95% interval {row.low:+z.2f} to {row.high:+z.2f} over images)"
    return f"{row.difference:+z.2f} points{interval}"


def _one_or_range(ordered: Iterable[str]) -> str:
    values = list(ordered)
    return " to ".join(dict.fromkeys([values[0], values[-1]]))


def _untrained(analysis: Analysis) -> list[str]:
    rows, measure = analysis.design.rows, analysis.results.measure
    if UNTRAINED not in rows:
        return []

    def means(column: str) -> str:
        by_test = rows.groupby("test_set", sort=False)[column].mean()
        return some_of(f"{measure.shown(mean)} on {name}" for name, mean in by_test.items())

    fell = int((rows["score"] < rows[UNTRAINED]).groupby(rows["run"]).all().sum())
    runs = counted(len(analysis.design.runs), "run")
    sentence = f"Before training, the mean distance was {means(UNTRAINED)}. It fell in {fell} of {runs}."
    return [sentence + (f" Real training images reach {means(REAL)}." if REAL in rows else "")]
