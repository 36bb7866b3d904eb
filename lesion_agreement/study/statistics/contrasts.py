"""Differences between the levels of each factor, in points (hundredths) or in the units of a distance."""

from collections.abc import Sequence
from itertools import groupby
from math import nan

import numpy as np
import pandas as pd

from lesion_agreement.scoring.ceiling import MIN_CASES
from lesion_agreement.study.design import Design
from lesion_agreement.study.samples import ALL_TEST_SETS, Sample
from lesion_agreement.study.statistics.anova import ALPHA, holm, pools
from lesion_agreement.study.statistics.comparisons import Comparison, comparisons
from lesion_agreement.study.statistics.power import Power
from lesion_agreement.study.statistics.uncertainty import ENDS, Estimator
from lesion_agreement.tasks import Outcome

_NAMES = ["factor", "level", "reference", "test_set", "test_conditioning", "primary"]
_NUMBERS = [
    *("difference", "low", "high", "df", "p", "p_holm", "detectable", "seeds_needed", "images_needed"),
    *("seeds_low", "seeds_high", "df_seeds", "p_seeds", "p_by_seed", "images_low", "images_high"),
]


def contrast_table(
    design: Design, samples: Sequence[Sample], measure: Outcome
) -> tuple[pd.DataFrame, list[str]]:
    """Return a row per sample and fair comparison, and the factors with a comparison that is not fair.

    The primary rows are one family for Holm's adjustment. Of the others, each test conditioning has one
    for the mean over the test sets, and one for the rest.
    """
    tests, refused = _tests(design, samples)
    n_primary = sum(sample.primary and estimator.df > 0 for sample, _, estimator in tests)
    rows = []
    for sample, pair, estimator in tests:
        names = *pair.names, sample.test_set, sample.conditioning, sample.primary
        row = _figures(sample, pair, estimator)
        if sample.primary and np.isfinite(row["p"]) and (pair.by_seed or not pair.blocked):
            estimate = estimator(sample.scores, sample.resampled)
            power = Power.of(estimate, n_primary, pair.by_seed.df if pair.by_seed else 0)
            row["detectable"] = power.detectable
            if measure.is_share:
                seeds, images = power.needs(1 / measure.scale, design.runs["seed"].nunique(), sample.n_images)
                row |= {"seeds_needed": seeds, "images_needed": images if sample.resampled else nan}
        rows.append(dict(zip(_NAMES, names, strict=True)) | row | {"blocked": pair.blocked})
    table = pd.DataFrame(rows, columns=[*_NAMES, *_NUMBERS, "blocked"])
    table = table.astype({"primary": bool, "blocked": bool} | dict.fromkeys(_NUMBERS, float))
    table[table.filter(regex="difference|detectable|low|high").columns] *= measure.scale
    families = [table["test_conditioning"].mask(table["primary"], ""), table["test_set"] == ALL_TEST_SETS]
    table["p_holm"] = table["p"].groupby(families).transform(holm)
    consistent = (table["p_by_seed"] < ALPHA) | ~table.pop("blocked")
    subgroups = pd.DataFrame([sample.subgroup for sample, *_ in tests]).rename(columns={"level": "subgroup"})
    return table.assign(established=(table["p_holm"] < ALPHA) & consistent).join(subgroups), refused


def _tests(
    design: Design, samples: Sequence[Sample]
) -> tuple[list[tuple[Sample, Comparison, Estimator]], list[str]]:
    """Pair each sample with the comparisons among its runs, and with the estimator that its noise allows."""
    tests, refused = [], []
    for (name, runs), alike in groupby(
        samples, lambda each: (each.test_set, [*design.runs.index[np.isfinite(each.scores)]])
    ):
        rows = design.rows[design.rows["run"].isin(runs)]
        rows = rows if name == ALL_TEST_SETS else rows[rows["test_set"] == name]
        if (ours := rows[~rows["run"].isin(design.imported)]).empty:
            continue
        own = design.own if ours["run"].nunique() == len(design.own.runs) else design.own.part(ours)
        fair, unfair = comparisons(design, own, rows)
        refused += unfair
        for sample in alike:
            pooled = pools(own.model, sample.scores[design.runs.index.isin(own.runs.index), None])
            tests += [(sample, pair, pair.pooled if pooled else pair.by_seed or pair.pooled) for pair in fair]
    return tests, list(dict.fromkeys(refused))


def _figures(sample: Sample, pair: Comparison, estimator: Estimator) -> dict[str, float]:
    """Compute one contrast's columns. Without replicates, only the interval over images is known."""
    by_runs, draws = estimator(sample.scores), sample.resampled
    if sample.subgroup and (not draws or draws.n_cases < MIN_CASES):
        return {"difference": by_runs.value}
    whole = estimator(sample.scores, draws) if estimator.df else by_runs
    used = estimator.weights != 0
    images = np.nanquantile(draws.scores[:, used] @ estimator.weights[used], ENDS) if draws else [nan, nan]
    figures = {"difference": whole.value, "df": whole.df or nan, "p": whole.p}
    figures |= {"df_seeds": estimator.df or nan, "p_seeds": by_runs.p}
    for over, ends in {"": whole.interval, "seeds_": by_runs.interval, "images_": images}.items():
        figures[f"{over}low"], figures[f"{over}high"] = ends
    return figures | {"p_by_seed": pair.by_seed(sample.scores).p if pair.by_seed else nan}
