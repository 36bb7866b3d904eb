"""What the design of a study cannot say, in plain sentences."""

import numpy as np

from lesion_agreement.errors import counted, some_of
from lesion_agreement.runs.folder import EQUAL_STEPS
from lesion_agreement.runs.settings import HEADS
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.factors import NOT_DESIGNABLE
from lesion_agreement.study.statistics.residuals import MIN_DF
from lesion_agreement.study.statistics.split_plot import ALPHA
from lesion_agreement.study.verdicts import p_equals


def replication(analysis: Analysis) -> list[str]:
    design = analysis.design
    model, noun, sentences = design.model, design.replicate, []
    if len(design.runs) == 1:
        return [
            "There is one run, so nothing can be compared or tested. Sweep a factor and seed=0,1,2 with -m."
        ]
    if not design.factors.names:
        sentences.append(
            f"The runs differ only in their {noun}, so no way of training can be compared with another."
        )
    freedom = design.runs["seed"].nunique() - 1 if model.repeated else model.residual.shape[1]
    if not model.residual.size:
        sentences.append(
            "With one run for each combination of levels, chance in training cannot be measured. Repeat the "
            "sweep with seed=0,1,2, which keeps finished runs, or take swept splits with replicates=splits."
        )
    elif analysis.anova["p"].isna().all() and (design.factors.names or design.test_factors):
        sentences.append(f"The scores show no noise between {noun}s, so nothing can be tested.")
    elif freedom < MIN_DF:
        sentences.append(
            f"The error has only {counted(freedom, 'degree')} of freedom, so the figures for what this study "
            "could detect are rough."
        )
    if noun != "seed":
        sentences.append(
            "The replicates are splits of one data set, and share training images. The tests hold for "
            "splitting this data again, and would be too confident about newly collected data."
        )
    if np.ptp(model.replicates):
        sentences.append(
            f"The study is unbalanced, with {model.replicates.min()} to {model.replicates.max()} runs for a "
            "combination of levels. Sums of squares are of type II, and their shares need not add up to 100%."
        )
    return sentences


def confounding(analysis: Analysis) -> list[str]:
    design, factors = analysis.design, analysis.design.factors
    sentences = [
        f"{design.shown(name)} changed together with {some_of(together, 10)}, so their effects cannot be "
        "told apart."
        for name in [*factors.names, "seed"]
        if (together := factors.confounded_with(name))
    ]
    if "data.digest" in factors.names:
        sentences.append(
            "The training data changed between runs. Its versions are the levels of data.digest."
        )
    sentences += [
        f"{key} differs between runs. It sets how scores are measured, so it never improves a score."
        for key in design.scoring_keys
    ]
    sentences += [
        f"Some levels of {name} are not contrasted: their runs were scored on other images or with other "
        "scoring settings, or match in no combination of the other factors."
        for name in analysis.not_contrasted
        if name not in NOT_DESIGNABLE
    ]
    return sentences


def of_selection(analysis: Analysis) -> list[str]:
    levels, sentences = set(analysis.design.runs.get("training_set", ())), []
    if "best" in levels and len(levels) > 1 and "matched" not in levels:
        others = "" if "random" in levels else "fewer images, or from "
        sentences.append(
            f"This study cannot tell better masks from {others}lesions of other sizes. "
            "Add the control training_set=matched."
        )
    if "predicted" in levels and len(levels) > 1 and "random_as_predicted" not in levels:
        sentences.append(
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
        sentences.append(
            f"The runs of {' and '.join(sorted(shorter))} took fewer steps than all, as in the paper. "
            f"{EQUAL_STEPS}=true gives them as many."
        )
    return sentences


def assumptions(analysis: Analysis) -> list[str]:
    checks = analysis.checks
    return [
        f'The check "{check.assumption}" fails ({check.test}; {p_equals(check.p)}), so read p values near '
        f"{ALPHA} with care."
        for check in checks[checks["p"] * len(checks) < ALPHA].itertuples()
    ]


def of_the_task(analysis: Analysis) -> list[str]:
    sentences = []
    if probes := [head for head in HEADS if head in set(analysis.results.table.get("model", ()))]:
        sentences.append(
            f"The runs of {' and '.join(probes)} are probes: small heads on a frozen encoder. A fully "
            "trained network may respond otherwise to its data, so confirm a finding with recipe=quick."
        )
    if others := sorted({str(r.settings["model"]) for r in analysis.results.runs.values() if r.imported}):
        sentences.append(
            f"The predictions of {some_of(others)} were made elsewhere, and may rest on other training data. "
            "They are contrasted with our runs at the reference level of each other factor."
        )
    if lacking := analysis.ceiling.lacking:
        sentences.append(
            f"The human ceiling lacks {counted(len(lacking), 'run')} with no pairs.csv for a test set "
            f"({some_of(lacking, 3)}). To add one, delete its counts.csv and repeat its train command, "
            "which scores it again without training."
        )
    return sentences
