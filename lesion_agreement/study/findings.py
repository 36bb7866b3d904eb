"""An analysis in plain sentences: what was found, and what the runs cannot say."""

from math import prod
from typing import Any

import numpy as np

from lesion_agreement.errors import some_of
from lesion_agreement.study.analysis import Analysis
from lesion_agreement.study.anova import is_interaction, is_noise
from lesion_agreement.study.contrasts import POINTS
from lesion_agreement.study.design import Design
from lesion_agreement.study.factors import NOT_DESIGNABLE, SPLIT_KEYS
from lesion_agreement.study.residuals import MIN_DF, SEED_SHARING
from lesion_agreement.study.results import counted
from lesion_agreement.study.split_plot import ALPHA

MAX_CONTRASTS = 10


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def share_text(share: float) -> str:
    return "< 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def findings(analysis: Analysis) -> list[str]:
    primary = analysis.contrasts[analysis.contrasts["primary"]]
    told = primary.loc[primary["difference"].abs().nlargest(MAX_CONTRASTS).index].sort_index()
    sentences = [_overview(analysis), *(_contrast(analysis, row) for row in told.itertuples())]
    if len(primary) > len(told):
        sentences.append(
            f"The table of contrasts has {counted(len(primary) - len(told), 'smaller difference')}."
        )
    return [*sentences, *_interactions(analysis), *_shares(analysis), *_yardstick(analysis.design)]


def cautions(analysis: Analysis) -> list[str]:
    """What was left out, what cannot be said, and which assumptions look wrong."""
    results, design = analysis.results, analysis.design
    sentences = [*results.notes, *design.notes, *_replication(analysis), *_entangled(analysis)]
    if results.synthetic:
        sentences.insert(0, "These results come from synthetic data, and say nothing about real lesions.")
    if len(analysis.contrasts) and analysis.contrasts["images_low"].isna().all():
        sentences.append(
            "There is no interval over test images: that needs a study folder, a score that is a mean over "
            "images, and more than one image in each test set."
        )
    checks = analysis.checks[analysis.checks["assumption"] != SEED_SHARING]
    for check in checks[checks["p"] * len(checks) < ALPHA].itertuples():
        sentences.append(
            f'The check "{check.assumption}" fails ({check.test}; {_p(check.p)}), so read p values near '
            f"{ALPHA} with care."
        )
    return sentences


def seed_treatment(analysis: Analysis) -> str:
    model, anova = analysis.design.model, analysis.anova
    if not model.residual.size:
        return "Each combination of levels has one run, so there is no error term."
    if not model.blocked:
        return "Seeds are treated as replicates: the runs have too few in common to form blocks."
    sentence = "Seeds are treated as random blocks, which removes whatever runs with one seed have in common."
    unpooled = analysis.checks.query("assumption == @SEED_SHARING and p < @ALPHA")
    if len(unpooled):
        return (
            f"{sentence} In {len(unpooled)} of the {anova['stratum'].nunique()} strata a seed moved some "
            "runs together and not others, so there each term is tested against its own variation by seed."
        )
    return sentence


def _p(p: float) -> str:
    return f"p {p_text(p)}" if p < 0.001 else f"p = {p_text(p)}"


def _overview(analysis: Analysis) -> str:
    design, name = analysis.design, analysis.results.outcome_name
    means = design.scores[:, :, 0].mean(axis=0)
    scores = some_of((f"{mean:.3f} on {test}" for test, mean in zip(design.test_sets, means, strict=True)), 8)
    conditioning = design.test_conditionings[0]
    masks = (
        "unconditioned test masks" if conditioning == "none" else f"test masks conditioned by {conditioning}"
    )
    scope = ""
    if len(analysis.contrasts):
        scope = " The differences below are for these masks, in points (hundredths)"
        scope += ", with each test set weighted equally." if len(means) > 1 else "."
    return f"Over {counted(len(design.runs), 'run')}, the mean {name} against {masks} is {scores}.{scope}"


def _contrast(analysis: Analysis, row: Any) -> str:
    ends = {"seeds": (row.seeds_low, row.seeds_high), "images": (row.images_low, row.images_high)}
    intervals = [
        f"{low:+z.2f} to {high:+z.2f} over {name}" for name, (low, high) in ends.items() if not np.isnan(low)
    ]
    evidence = [f"95% interval {' and '.join(intervals)}"] if intervals else []
    if np.isnan(row.p_holm):
        verdict = "Whether another seed would agree is unknown."
    else:
        evidence.append(f"Holm-adjusted {_p(row.p_holm)}")
        if row.p_holm >= ALPHA:
            verdict = "These runs do not establish a difference."
        elif analysis.design.model.blocked and not row.p_by_seed < ALPHA:
            verdict = "That is suggestive, but a test seed by seed does not confirm it. Add seeds."
        elif row.images_low <= 0 <= row.images_high:
            verdict = "That is beyond chance in training, but may not hold for other images."
        else:
            verdict = "That is beyond chance in training."
    details = f" ({'; '.join(evidence)})" if evidence else ""
    if together := analysis.design.factors.confounded_with(row.factor):
        verdict += f" It may also be due to {some_of(together)}."
    difference = f"{row.level} scored {row.difference:+z.2f} points against {row.reference}"
    return f"{row.factor}: {difference}{details}. {verdict}"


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
        f"Some effects depend on another factor. Of {counted(len(tested), 'interaction')}, these hold after "
        f"Holm's adjustment, largest first: {some_of(named, 3)}."
    ]


def _shares(analysis: Analysis) -> list[str]:
    terms = analysis.anova.dropna(subset="eta_squared")
    main = terms[terms["term"].isin([*analysis.design.factors.names, *analysis.design.test_factors])]
    if main.empty or len(terms) < 2:
        return []
    main = main.sort_values("ss", ascending=False)
    shares = some_of((f"{row.term} {share_text(row.eta_squared)}" for row in main.itertuples()), 8)
    noise = terms[is_noise(terms)]
    rest = f"; seeds and other noise {share_text(noise['eta_squared'].sum())}" if len(noise) else ""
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


def _yardstick(design: Design) -> list[str]:
    means = POINTS * design.scores.mean(axis=(0, 1))
    first, *others = design.test_conditionings
    if not others:
        return []
    shifts = ", ".join(
        f"{name} {mean - means[0]:+z.2f}" for name, mean in zip(others, means[1:], strict=True)
    )
    return [
        "Conditioning the test masks changes the yardstick, not the predictions, so it is never an "
        f"improvement. In points against {first}: {shifts}."
    ]


def _replication(analysis: Analysis) -> list[str]:
    design = analysis.design
    model, sentences = design.model, []
    if len(design.runs) == 1:
        return [
            "There is one run, so nothing can be compared or tested. Sweep a factor and seed=0,1,2 with -m."
        ]
    if not design.factors.names:
        sentences.append(
            "The runs differ only in their seed, so no way of training can be compared with another."
        )
    if not model.residual.size:
        sentences.append(
            "With one run for each combination of levels, chance in training cannot be measured: there is "
            "no split-plot test and no interval over seeds. Repeat the sweep with seed=0,1,2; finished runs "
            "are kept."
        )
    elif analysis.anova["p"].isna().all() and (design.factors.names or design.test_factors):
        sentences.append("The scores show no noise between seeds, so nothing can be tested.")
    elif model.residual.shape[1] < MIN_DF:
        sentences.append(
            f"The error has only {counted(model.residual.shape[1], 'degree')} of freedom, so even a large "
            "effect may go unconfirmed. Add seeds."
        )
    if np.ptp(model.replicates):
        sentences.append(
            f"The study is unbalanced, with {model.replicates.min()} to {model.replicates.max()} runs for a "
            "combination of levels. Sums of squares are of type II, and their shares need not add up to 100%."
        )
    families = [
        [name, *design.factors.nested_in(name)] for name in model.full if name not in design.factors.parents
    ]
    possible = prod(len(design.runs.drop_duplicates(family)) for family in families)
    if missing := possible - len(model.replicates):
        sentences.append(
            f"There is no run for {missing} of the {possible} combinations of levels. Differences use "
            "those that both levels have, and interactions that cannot be estimated are left out."
        )
    return sentences


def _entangled(analysis: Analysis) -> list[str]:
    factors, runs = analysis.design.factors, analysis.design.runs
    sentences = [
        f"{name} changed together with {some_of(together, 10)}, so their effects cannot be told apart."
        for name in [*factors.names, "seed"]
        if (together := factors.confounded_with(name))
    ]
    sentences += [
        f"{child} varies within levels of {parent}, and is analysed as nested in it."
        for child, parent in factors.parents.items()
    ]
    if "data.digest" in factors.names:
        sentences.append(
            "The training data changed between runs. Its versions are the levels of data.digest."
        )
    if "data.mask_size" in runs and runs["data.mask_size"].nunique() > 1:
        sentences.append(
            "data.mask_size differs between runs. It is the yardstick, so it never improves a score."
        )
    sentences += [
        f"{name} is a fixed factor: the tests hold for these splits, and the splits are not contrasted."
        for name in factors.names
        if name in SPLIT_KEYS
    ]
    sentences += [
        f"Some levels of {name} are not contrasted: their runs were scored on other images or at another "
        "mask size, or match in no combination of the other factors."
        for name in analysis.not_contrasted
        if name not in NOT_DESIGNABLE
    ]
    return sentences
