"""Each configuration's mean score with its interval: on whole test sets, and on their subgroups."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.errors import UserError
from lesion_agreement.scoring.subgroups import SIZE, ends, subgroup_levels
from lesion_agreement.study.design import ALL_RUNS, Design
from lesion_agreement.study.results import Results
from lesion_agreement.study.statistics.resampling import Terms, resampled_mean
from lesion_agreement.study.statistics.run_model import Matrix
from lesion_agreement.study.statistics.uncertainty import Resampled, mean_of

_AGAIN = " For a study of 0.2.0, or after adding metadata, repeat the train command first: it trains nothing."


def mean_scores(results: Results, design: Design, terms: Terms) -> pd.DataFrame:
    """Return each configuration's mean and interval by test set, under the first test conditioning."""
    rows = []
    for column, name in enumerate(design.test_sets):
        resampled = resampled_mean(terms, [name], design.test_conditionings[0], 1)
        means = _means(results, design, design.scores[:, column, 0], resampled)
        rows += [{"test_set": name} | mean for mean in means]
    return pd.DataFrame(rows)


def subgroup_scores(results: Results, design: Design, terms: Terms, by: Sequence[str]) -> pd.DataFrame:
    """Return the rows of `subgroups.csv`. They include the lesion's size wherever the runs have counts."""
    if by and not terms:
        raise UserError("by= needs a study's folder, and an outcome that is put together from single images.")
    known = {name: _known(results, design, name) for name in design.test_sets if terms}
    offered = pd.DataFrame(columns=list(dict.fromkeys(column for each in known.values() for column in each)))
    asked = subgroup_levels([SIZE, *by] if SIZE in offered else by, offered, _AGAIN).columns
    rows, version = [], results.table["format_version"].iloc[0]
    for name, facts in known.items():
        whole = terms[name, design.test_conditionings[0]]
        facts = facts.reindex(whole.terms.index)
        for column, levels in subgroup_levels(list(asked.intersection(facts.columns)), facts).items():
            for level, images in facts.groupby(levels, observed=True):
                about = {"by": column, "level": level, "n_images": len(images)}
                where = {"test_set": name} | ends(str(column), images) | {"format_version": version}
                part = whole.of(images.index)
                rows += [
                    about | mean | where for mean in _means(results, design, part.scores(), part.resampled)
                ]
    return pd.DataFrame(rows)


def _known(results: Results, design: Design, test_set: str) -> pd.DataFrame:
    """Gather what is known of each test image, by image id."""
    rows = design.rows[design.rows["test_set"] == test_set].drop_duplicates("run")
    stored = results.image_facts[results.image_facts["test_set"] == rows["stored_name"].iloc[0]]
    facts = stored.pivot(index="image_id", columns="by", values="value")
    sizes = [
        test.sizes for row in rows.itertuples() if (test := results.test_of(row)) and test.sizes is not None
    ]
    return pd.concat(sizes).groupby(level=0).first().to_frame(SIZE).join(facts) if sizes else facts


def _means(
    results: Results, design: Design, scores: Matrix, resampled: Resampled | None
) -> Iterator[dict[str, Any]]:
    """Yield the mean of all runs, then of each configuration. Runs that lack the images are left out."""
    names = np.array(list(design.configurations.values()))
    cells = {name: (names == name) & np.isfinite(scores) for name in dict.fromkeys(names.tolist())}
    groups = {name: [runs] for name, runs in cells.items() if runs.any()}
    outcome, limits = results.outcome, (0, 1) if results.measure.is_share else (-np.inf, np.inf)
    for name, runs in ({ALL_RUNS: [runs for [runs] in groups.values()]} | groups).items():
        estimate = mean_of(np.array(runs, float))(np.nan_to_num(scores), resampled)
        low, high = estimate.interval.clip(*limits)
        yield {outcome: estimate.value, f"{outcome}_low": low, f"{outcome}_high": high, "configuration": name}
