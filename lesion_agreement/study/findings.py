"""An analysis in plain sentences: what was found, and what the runs cannot say."""

from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.errors import counted, some_of
from lesion_agreement.scoring.subgroups import SIZE, UNKNOWN
from lesion_agreement.study import limits
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.design import ALL_RUNS
from lesion_agreement.study.outcomes import REAL, UNTRAINED
from lesion_agreement.study.statistics.anova import is_interaction, is_noise
from lesion_agreement.study.statistics.residuals import sharing_assumption
from lesion_agreement.study.statistics.split_plot import ALPHA
from lesion_agreement.study.verdicts import share_text, verdicts


def findings(analysis: Analysis) -> list[str]:
    """List the main findings, with the verdict first."""
    return [*verdicts(analysis), _overview(analysis), *_subgroups(analysis), *_untrained(analysis)]


def details(analysis: Analysis) -> list[str]:
    return [
        each for part in (_ceiling, _interactions, _shares, _test_conditioning) for each in part(analysis)
    ]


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


def seed_treatment(analysis: Analysis) -> str:
    model, noun, checks = analysis.design.model, analysis.design.replicate, analysis.checks
    if not model.residual.size:
        return "Each combination of levels has one run, so there is no error term."
    treated = f"{noun.capitalize()}s are treated as"
    if not model.blocked:
        return f"{treated} replicates: the runs have too few in common to form blocks."
    sentence = f"{treated} random blocks, which removes whatever runs with one {noun} have in common."
    if model.repeated:
        return (
            f"{sentence} Repeats within a {noun} are not independent, so each term is tested against its own "
            f"variation by {noun}."
        )
    if unpooled := (
        checks.loc[checks["assumption"] == sharing_assumption(analysis.design), "p"] < ALPHA
    ).sum():
        return (
            f"{sentence} In {unpooled} of the {analysis.anova['stratum'].nunique()} strata a {noun} moved "
            f"some runs together and not others, so there each term is tested against its own variation by "
            f"{noun}."
        )
    return sentence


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


def _shares(analysis: Analysis) -> list[str]:
    terms = analysis.anova.dropna(subset="eta_squared")
    main = terms[terms["term"].isin([*analysis.design.factors.names, *analysis.design.test_factors])]
    if main.empty or len(terms) < 2:
        return []
    main = main.sort_values("ss", ascending=False)
    shares = some_of((f"{row.term} {share_text(row.eta_squared)}" for row in main.itertuples()), 8)
    noise = terms[is_noise(terms)]
    noise_share = share_text(noise["eta_squared"].sum())
    rest = f"; {analysis.design.replicate}s and other noise {noise_share}" if len(noise) else ""
    sentences = [f"Shares of all variation (eta squared): {shares}{rest}."]
    relative = main[main["term"].isin(analysis.design.factors.names) & (main["term"] != "model")]
    relative = relative.dropna(subset="relative_to_model")
    # A ratio to an effect that may be zero means nothing.
    if len(relative) and (main.loc[main["term"] == "model", "p"] < ALPHA).any():
        ratios = some_of(f"{row.term} {row.relative_to_model:.0%}" for row in relative.itertuples())
        sentences.append(
            f"Relative to the model's share: {ratios}. These are ratios of variance, not of points."
        )
    return sentences


def _test_conditioning(analysis: Analysis) -> list[str]:
    design, measure = analysis.design, analysis.results.measure
    means = measure.scale * design.scores.mean(axis=(0, 1))
    first, *others = design.test_conditionings
    if not others:
        return []
    shifts = ", ".join(
        f"{name} {measure.signed(mean - means[0])}" for name, mean in zip(others, means[1:], strict=True)
    )
    return [
        "Conditioning the test masks changes the ground truth, not the predictions, so it is never an "
        f"improvement. {'In points against' if measure.is_share else 'Against'} {first}: {shifts}."
    ]


def _ceiling(analysis: Analysis) -> list[str]:
    """Write a sentence for each test set. It names the worst configuration too, as the best one flatters."""
    table, name = analysis.ceiling.overall, analysis.ceiling.measure.label
    sentences = []
    for test_set, rows in table.groupby("test_set", sort=False):
        lowest, *others = rows.sort_values("difference").itertuples()
        if others:
            gaps = f"from {_gap(lowest)} with {lowest.configuration} to {_gap(others[-1])} with "
            gaps += others[-1].configuration
        else:
            gaps = _gap(lowest)
        human, images = _range(rows["human"], ".3f"), _range(rows["n_images"], ",")
        sentences.append(
            f"Human ceiling on {test_set} (images with several annotators: {images}): an annotator's {name} "
            f"against the remaining masks is {human}. Against the same masks, model minus annotator "
            f"is {gaps}."
        )
    if (table["difference"] > 0).any():
        sentences[-1] += (
            " A model trained towards the annotators' average can agree with each of them better than they "
            "agree with each other, without being more correct."
        )
    return sentences


def _gap(row: Any) -> str:
    interval = "" if np.isnan(row.low) else f" (95% interval {row.low:+z.2f} to {row.high:+z.2f} over images)"
    return f"{row.difference:+z.2f} points{interval}"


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
