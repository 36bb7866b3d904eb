"""The sets of images that scores are compared on: test sets, their mean, and their subgroups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lesion_agreement.errors import UserError
from lesion_agreement.scoring.subgroups import SIZE, ends, subgroup_levels
from lesion_agreement.study.design import Design
from lesion_agreement.study.image_facts import CASE
from lesion_agreement.study.results import Results
from lesion_agreement.study.statistics.resampling import Terms, resampled_mean
from lesion_agreement.study.statistics.run_model import Matrix
from lesion_agreement.study.statistics.uncertainty import Resampled

ALL_TEST_SETS = "(mean)"
_AGAIN = " For a study of 0.2.0, or after adding metadata, repeat the train command first: it trains nothing."


@dataclass(frozen=True)
class Sample:
    test_set: str
    conditioning: str
    scores: Matrix  # [run], NaN where a run was not tested on these images
    resampled: Resampled | None
    n_images: int = 0  # where known
    primary: bool = False  # whether it is what the study asked about
    subgroup: dict[str, Any] = field(default_factory=dict)  # the columns that describe it


def whole_test_sets(results: Results, design: Design, terms: Terms) -> Iterator[Sample]:
    """Yield, under each test conditioning, the mean over the test sets if there are several, and each.

    Only the paper's experiments ask about other conditionings than the first.
    """
    for scores, conditioning in zip(design.scores.T, design.test_conditionings, strict=True):
        asked = conditioning == design.test_conditionings[0] or results.repeats_the_paper
        tests = {name: test for (name, own), test in terms.items() if own == conditioning}
        if len(scores) > 1:
            resampled = resampled_mean(list(tests.values())) if tests else None
            yield Sample(ALL_TEST_SETS, conditioning, scores.mean(axis=0), resampled)
        for name, own in zip(design.test_sets, scores, strict=True):
            drawn = (tests[name].resampled, len(tests[name].terms)) if name in tests else (None, 0)
            yield Sample(name, conditioning, own, *drawn, asked)


def subgroups(results: Results, design: Design, terms: Terms, by: Sequence[str]) -> Iterator[Sample]:
    """Yield the subgroups of `by`, and those of the lesion's size wherever the runs have counts."""
    if by and not terms:
        raise UserError("by= needs a study's folder, and an outcome that is put together from single images.")
    first = design.test_conditionings[0]
    known = {name: _known(results, design, name) for name in design.test_sets if (name, first) in terms}
    offered = pd.DataFrame(columns=list(dict.fromkeys(column for each in known.values() for column in each)))
    asked = subgroup_levels([SIZE, *by] if SIZE in offered else by, offered, _AGAIN).columns
    for name, facts in known.items():
        whole = terms[name, first]
        facts = facts.reindex(whole.terms.index)
        for column, levels in subgroup_levels(list(asked.intersection(facts.columns)), facts).items():
            for level, images in facts.groupby(levels, observed=True):
                about = {"by": column, "level": level, "n_images": len(images)} | ends(str(column), images)
                part = whole.of(images.index)
                yield Sample(name, first, part.scores(), part.resampled, subgroup=about)


def _known(results: Results, design: Design, test_set: str) -> pd.DataFrame:
    """Gather what is known of each test image, by image id."""
    rows = design.rows[design.rows["test_set"] == test_set].drop_duplicates("run")
    facts = results.facts_of(rows["stored_name"].iloc[0]).drop(columns=CASE, errors="ignore")
    sizes = [
        test.sizes for row in rows.itertuples() if (test := results.test_of(row)) and test.sizes is not None
    ]
    return pd.concat(sizes).groupby(level=0).first().to_frame(SIZE).join(facts) if sizes else facts
