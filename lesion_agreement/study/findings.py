"""An analysis in plain sentences: what was found, and what the runs cannot say."""

from collections.abc import Iterator
from math import prod

import numpy as np

from lesion_agreement.errors import counted, some_of
from lesion_agreement.runs.folder import EQUAL_STEPS
from lesion_agreement.runs.settings import HEADS
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.factors import NOT_DESIGNABLE, SPLIT_KEYS
from lesion_agreement.study.outcomes import REAL, UNTRAINED
from lesion_agreement.study.statistics.anova import ALPHA, holm, is_interaction
from lesion_agreement.study.verdicts import answers, reservations
from lesion_agreement.study.wording import p_text, renamed, share_text, test_set_name


def summary(analysis: Analysis) -> list[str]:
    """Give the answer for each test set, or the scores where nothing is compared."""
    return [*(answers(analysis) or [_overview(analysis)]), *_untrained(analysis)]


def findings(analysis: Analysis) -> list[str]:
    """List the main findings, with the answer first."""
    return [*summary(analysis), *reservations(analysis)]


def details(analysis: Analysis) -> list[str]:
    """List the lesser findings."""
    return [*_interactions(analysis), *_test_conditioning(analysis)]


def cautions(analysis: Analysis) -> list[str]:
    """Say what was left out, what cannot be said, and which assumptions look wrong."""
    results, design = analysis.results, analysis.design
    sentences = [*results.notes, *design.notes, *_on_gaps(analysis), *_on_replication(analysis)]
    sentences += [*_on_confounding(analysis), *_on_selection(analysis)]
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
    return [*sentences, *_on_assumptions(analysis), *_on_the_runs(analysis)]


def _overview(analysis: Analysis) -> str:
    runs, label = counted(len(analysis.design.runs), "run"), analysis.results.measure.label
    return f"Over {runs}, the mean {label} is {_on_test_sets(analysis, 'score')}."


def _on_test_sets(analysis: Analysis, column: str) -> str:
    means = analysis.design.stated.groupby("test_set")[column].mean().map(analysis.results.measure.shown)
    return some_of((f"{mean} on {test_set_name(analysis, name)}" for name, mean in means.items()), 8)


def _interactions(analysis: Analysis) -> list[str]:
    tested = analysis.anova.dropna(subset="p")
    tested = tested[is_interaction(tested)]
    if tested.empty:
        return []
    clear = tested[holm(tested["p"]) < ALPHA]
    if analysis.design.complete.model.blocked:
        clear = clear[clear["p_by_seed"] < ALPHA]
    clear = clear.sort_values("ss", ascending=False)
    if clear.empty:
        return [f"No interaction is established ({len(tested)} tested, with Holm's adjustment)."]
    named = (f"{row.term} ({share_text(row.eta_squared)} of all variation)" for row in clear.itertuples())
    return [
        f"Some effects depend on another factor. Of {counted(len(tested), 'interaction')}, these hold on "
        f"these test images after Holm's adjustment, largest first: {some_of(named, 3)}."
    ]


def _test_conditioning(analysis: Analysis) -> list[str]:
    design, measure = analysis.design.complete, analysis.results.measure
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


def _untrained(analysis: Analysis) -> list[str]:
    if UNTRAINED not in (rows := analysis.design.rows):
        return []
    before, runs = _on_test_sets(analysis, UNTRAINED), counted(len(analysis.design.runs), "run")
    fell = int((rows["score"] < rows[UNTRAINED]).groupby(rows["run"]).all().sum())
    real = f" Real training images reach {_on_test_sets(analysis, REAL)}." if REAL in rows else ""
    return [f"Before training, the mean distance was {before}. It fell in {fell} of {runs}.{real}"]


def _on_gaps(analysis: Analysis) -> Iterator[str]:
    design = analysis.design
    for name, tested in design.rows.groupby("test_set", sort=False)["run"]:
        if lacking := [renamed(analysis, design.label(run)) for run in design.runs.index.difference(tested)]:
            shown = test_set_name(analysis, name)
            yield (
                f"The means and contrasts on {shown} lack {counted(len(lacking), 'run')} with no score "
                f"there ({some_of(lacking, 5, '; ')})."
            )
    if lost := len(design.own.rows) - len(design.complete.rows):
        yield f"The ANOVA needs a table without gaps, and leaves out {counted(lost, 'score')}."


def _on_replication(analysis: Analysis) -> Iterator[str]:
    design = analysis.design.complete
    model, noun = design.model, design.replicate
    if len(analysis.design.runs) == 1:
        yield "There is one run, so nothing can be compared or tested. Sweep a factor and seed=0,1,2 with -m."
        return
    if not analysis.design.factors.names:
        yield f"The runs differ only in their {noun}, so no way of training can be compared with another."
    if not model.residual.size:
        yield (
            "With one run for each combination of levels, chance in training cannot be measured. Repeat the "
            "sweep with seed=0,1,2, which keeps finished runs, or take swept splits with replicates=splits."
        )
    elif analysis.anova["p"].isna().all() and (design.factors.names or design.test_factors):
        yield f"The scores show no noise between {noun}s, so nothing can be tested."
    if noun != "seed":
        yield (
            "The replicates are splits of one data set, and share training images. The tests hold for "
            "splitting this data again, and would be too confident about newly collected data."
        )
    if np.ptp(model.replicates):
        yield (
            f"The study is unbalanced, with {model.replicates.min()} to {model.replicates.max()} runs for a "
            "combination of levels. Sums of squares are of type II, and their shares need not add up to 100%."
        )
    families = [
        [name, *design.factors.nested_in(name)] for name in model.full if name not in design.factors.parents
    ]
    possible = prod(len(design.runs.drop_duplicates(family)) for family in families)
    if missing := possible - len(model.replicates):
        yield (
            f"There is no run for {missing} of the {possible} combinations of levels. Differences use "
            "those that both levels have, and interactions that cannot be estimated are left out."
        )


def _on_confounding(analysis: Analysis) -> Iterator[str]:
    design, factors = analysis.design, analysis.design.own.factors
    for name in [*factors.names, "seed"]:
        if together := some_of(factors.confounded_with(name), 10):
            shown = design.shown(name)
            yield f"{shown} changed together with {together}, so their effects cannot be told apart."
    for child, parent in factors.parents.items():
        yield f"{child} varies within levels of {parent}, and is analysed as nested in it."
    for name in factors.names:
        if name in SPLIT_KEYS:
            yield f"{name} is a fixed factor: the tests hold for these splits, which are not contrasted."
    if "data.digest" in factors.names:
        yield "The training data changed between runs. Its versions are the levels of data.digest."
    for key in design.scoring_keys:
        yield f"{key} differs between runs. It sets how scores are measured, so it never improves a score."
    for name in analysis.not_contrasted:
        if name not in NOT_DESIGNABLE:
            yield (
                f"Some levels of {name} are not contrasted everywhere: their runs were scored on other "
                "images or with other scoring settings, or match in no combination of the other factors."
            )


def _on_selection(analysis: Analysis) -> Iterator[str]:
    levels = set(analysis.design.runs.get("training_set", ()))
    if "best" in levels and len(levels) > 1 and "matched" not in levels:
        others = "" if "random" in levels else "fewer images, or from "
        yield (
            f"This study cannot tell better masks from {others}lesions of other sizes. "
            "Add the control training_set=matched."
        )
    if "predicted" in levels and len(levels) > 1 and "random_as_predicted" not in levels:
        yield (
            "This study cannot tell better masks from fewer images. "
            "Add the control training_set=random_as_predicted."
        )
    shorter = {
        str(settings["training_set"])
        for settings in (record.settings for record in analysis.results.runs.values())
        if settings.get("training_set", "all") != "all"
        and not {EQUAL_STEPS, "trainer.steps_per_epoch"} & {*settings}
    }
    if shorter and "all" in levels:
        yield (
            f"The runs of {' and '.join(sorted(shorter))} took fewer steps than all, as in the paper. "
            f"{EQUAL_STEPS}=true gives them as many."
        )


def _on_assumptions(analysis: Analysis) -> Iterator[str]:
    checks = analysis.checks
    for name, test, p in checks[checks["p"] * len(checks) < ALPHA].to_numpy():
        yield f'The check "{name}" fails ({test}; p {p_text(p)}), so read p values near {ALPHA} with care.'


def _on_the_runs(analysis: Analysis) -> Iterator[str]:
    targets = [record.settings.get("target") for record in analysis.results.runs.values()]
    if "staple" in [*targets, *analysis.design.runs.get("target", [])]:
        yield (
            "target=staple estimates each annotator's reliability from one image's masks. Two masks barely "
            "identify it: where one lies inside the other, the ring between them gets 0.5, as in the mean."
        )
    if analysis.results.outcome == "distance":
        yield (
            "A small distance says that the synthetic images resemble real ones to one network. It does not "
            "say that they are medically right, or that they help a classifier."
        )
    if probes := [head for head in HEADS if head in set(analysis.results.table.get("model", ()))]:
        yield (
            f"The runs of {' and '.join(probes)} are probes: small heads on a frozen encoder. A fully "
            "trained network may respond otherwise to its data, so confirm a finding with recipe=quick."
        )
    if others := sorted({str(r.settings["model"]) for r in analysis.results.runs.values() if r.imported}):
        yield (
            f"The predictions of {some_of(renamed(analysis, name, 'model') for name in others)} were made "
            "elsewhere, and may rest on other training data. "
            "They are contrasted with each of our configurations, and are no part of the ANOVA."
        )
    if lacking := analysis.ceiling.lacking:
        yield (
            f"The human ceiling lacks {counted(len(lacking), 'run')} with no pairs.csv for a test set "
            f"({some_of(lacking, 3)}). To add one, delete its counts.csv and repeat its train command, "
            "which scores it again without training."
        )
