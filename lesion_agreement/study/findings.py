"""An analysis in plain sentences: what was found, and what the runs cannot say."""

import numpy as np
import pandas as pd

from lesion_agreement.errors import counted, some_of
from lesion_agreement.scoring.ceiling import ABOVE_THE_CEILING
from lesion_agreement.scoring.subgroups import SIZE, UNKNOWN
from lesion_agreement.study import limits
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.design import ALL_RUNS
from lesion_agreement.study.outcomes import REAL, UNTRAINED
from lesion_agreement.study.statistics.anova import is_interaction
from lesion_agreement.study.statistics.split_plot import ALPHA
from lesion_agreement.study.verdicts import share_text, verdicts


def findings(analysis: Analysis) -> list[str]:
    """List the main findings, with the verdict first."""
    return [*verdicts(analysis), _overview(analysis), *_subgroups(analysis), *_untrained(analysis)]


def details(analysis: Analysis) -> list[str]:
    """List the lesser findings."""
    return [*_ceiling(analysis), *_interactions(analysis)]


def cautions(analysis: Analysis) -> list[str]:
    """Say what was left out, what cannot be said, and which assumptions look wrong."""
    results, design = analysis.results, analysis.design
    sentences = [*results.notes, *design.notes, *limits.replication(analysis), *limits.confounding(analysis)]
    sentences += limits.of_selection(analysis)
    if not results.measure.better:
        sentences.append(
            f"Whether a higher {results.outcome} is better is unknown, so no level is called better. "
            "Say it with better=higher or better=lower."
        )
    if results.synthetic:
        sentences.insert(0, "These results come from synthetic data, and say nothing about real lesions.")
    if len(analysis.contrasts) and analysis.contrasts["images_low"].isna().all():
        reason = "that needs a study folder, and more than one lesion in each test set"
        if any(test.terms is None for test in results.tests.values()):
            reason = f"the {results.measure.label} cannot be put together from single images"
        sentences.append(f"The intervals do not cover other test images: {reason}.")
    return [*sentences, *limits.assumptions(analysis), *limits.of_the_task(analysis)]


def _overview(analysis: Analysis) -> str:
    design, measure = analysis.design, analysis.results.measure
    means = design.scores[:, :, 0].mean(axis=0)
    scores = (f"{measure.shown(mean)} on {test}" for test, mean in zip(design.test_sets, means, strict=True))
    conditioning = design.test_conditionings[0]
    masks = "" if conditioning == "none" else f" against test masks conditioned by {conditioning}"
    direction = f" {measure.direction.capitalize()}." if measure.direction else ""
    runs = counted(len(design.runs), "run")
    return f"Over {runs}, the mean {measure.label}{masks} is {some_of(scores, 8)}.{direction}"


def _subgroups(analysis: Analysis) -> list[str]:
    """For each kind of subgroup, name the best and the worst, on the test set where they differ most."""
    table, outcome, measure = analysis.subgroups, analysis.results.outcome, analysis.results.measure
    if table.empty:
        return []
    table, sentences = table[(table["configuration"] == ALL_RUNS) & (table["level"] != UNKNOWN)], []
    for by, rows in table.groupby("by", sort=False):
        spreads = rows.groupby("test_set")[outcome].agg(np.ptp)
        own = rows[rows["test_set"] == spreads.idxmax()].sort_values(outcome)
        if len(own) > 1:
            low, high = (
                f"{measure.shown(row[outcome])} ({row['level']}, {counted(row['n_images'], 'image')})"
                for _, row in own.iloc[[0, -1]].iterrows()
            )
            name = "lesion size" if by == SIZE else by
            sentences.append(f"By {name}, it runs from {low} to {high} on {spreads.idxmax()}.")
    return sentences


def _interactions(analysis: Analysis) -> list[str]:
    from statsmodels.stats.multitest import multipletests

    tested = analysis.anova.dropna(subset="p")
    tested = tested[is_interaction(tested)]
    if tested.empty:
        return []
    clear = tested[multipletests(tested["p"], ALPHA, "holm")[0]]
    if analysis.design.model.blocked:
        clear = clear[clear["p_by_seed"] < ALPHA]
    clear = clear.sort_values("ss", ascending=False)
    if clear.empty:
        return [f"No interaction is established ({len(tested)} tested, with Holm's adjustment)."]
    named = (f"{row.term} ({share_text(row.eta_squared)} of all variation)" for row in clear.itertuples())
    return [
        f"Some effects depend on another factor. Of {counted(len(tested), 'interaction')}, these hold on "
        f"these test images after Holm's adjustment, largest first: {some_of(named, 3)}."
    ]


def _ceiling(analysis: Analysis) -> list[str]:
    """Write a sentence for each test set, with the range over the configurations."""
    table, name = analysis.ceiling.overall, analysis.ceiling.measure.label
    sentences = [
        f"Human ceiling on {test_set}: an annotator's {name} against the remaining masks is "
        f"{_range(rows['human'], '.3f')}. Against the same masks, model minus annotator is "
        f"{_range(rows['difference'], '+z.2f')} points."
        for test_set, rows in table.groupby("test_set", sort=False)
    ]
    return [*sentences, ABOVE_THE_CEILING] if (table["difference"] > 0).any() else sentences


def _range(values: pd.Series, style: str) -> str:
    low, high = format(values.min(), style), format(values.max(), style)
    return low if low == high else f"{low} to {high}"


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
