"""The sets of images that scores are compared on, with their resamples: test sets, their mean, subgroups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lesion_agreement.errors import UserError
from lesion_agreement.scoring.intervals import bootstrap_means
from lesion_agreement.scoring.subgroups import SIZE, subgroup_columns, subgroups
from lesion_agreement.study.design import Design
from lesion_agreement.study.image_facts import CASE
from lesion_agreement.study.results import Results
from lesion_agreement.study.run_scores import from_means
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


@dataclass(frozen=True)
class ImageTerms:
    """What each image of one test set adds to each run's score, under one test conditioning."""

    outcome: str
    terms: pd.DataFrame  # by image id. NaN where a run was not tested on the image
    widths: list[int]  # each run's number of columns
    cases: pd.Series  # by image id. A case has the same name in every test set

    def of(self, ids: pd.Index) -> "ImageTerms":
        return ImageTerms(self.outcome, self.terms.loc[ids], self.widths, self.cases[ids])

    def scores(self) -> Matrix:
        return self._by_run(self.terms.mean().to_numpy())

    @cached_property
    def resampled(self) -> Resampled | None:
        cases, names = pd.factorize(self.cases)
        if len(names) < 2:
            return None
        means = bootstrap_means(self.terms.to_numpy(), np.random.default_rng(0), cases)
        return Resampled(self._by_run(means), len(names))

    def _by_run(self, means: Matrix) -> Matrix:
        parts = np.split(means, np.cumsum(self.widths)[:-1], axis=-1)
        untested = np.full(means.shape[:-1], np.nan)
        return np.stack([from_means(self.outcome, part) if part.size else untested for part in parts], -1)


Terms = dict[tuple[str, str], ImageTerms]  # by test set and test conditioning


def image_terms(results: Results, design: Design) -> Terms:
    """Gather the runs' terms by test, or return nothing if the outcome has no terms for single images."""
    found = {}
    for (name, conditioning), rows in design.rows.groupby(["test_set", "test_conditioning"], sort=False):
        tests = {row.run: test for row in rows.itertuples() if (test := results.test_of(row))}
        if not (terms := {run: test.terms for run, test in tests.items() if test.terms is not None}):
            return {}
        images = pd.concat(terms.values(), axis=1).sort_index()
        groups = {image: group for test in tests.values() for image, group in test.groups.items()}
        groups |= (
            results.facts_of(rows["stored_name"].iloc[0]).reindex(columns=[CASE])[CASE].dropna().to_dict()
        )
        widths = [terms[run].shape[1] if run in terms else 0 for run in design.runs.index]
        cases = pd.Series([groups.get(image, image) for image in images.index], images.index)
        found[name, conditioning] = ImageTerms(results.outcome, images, widths, cases)
    return found


def resampled_mean(tests: Sequence[ImageTerms]) -> Resampled | None:
    """Resample the mean over test sets. A case is drawn once for all the sets that have it."""
    terms = pd.concat([pd.concat({place: test.terms}) for place, test in enumerate(tests)], axis=1)
    cases = pd.concat(dict(enumerate(test.cases for test in tests)))[terms.index]
    joint = ImageTerms(tests[0].outcome, terms, [width for test in tests for width in test.widths], cases)
    if (fewest := min(test.cases.nunique() for test in tests)) < 2 or not joint.resampled:
        return None
    return Resampled(np.mean(np.hsplit(joint.resampled.scores, len(tests)), axis=0), fewest)


def whole_test_sets(results: Results, design: Design, terms: Terms) -> Iterator[Sample]:
    """Yield, under each test conditioning, the mean over the test sets if there are several, and each.

    Only the paper's experiments ask about other conditionings than the first.
    """
    for conditioning in design.test_conditionings:
        samples = list(each_test_set(results, design, terms, conditioning))
        if len(samples) > 1:
            tests = [test for (_, own), test in terms.items() if own == conditioning]
            scores = np.mean([sample.scores for sample in samples], axis=0)
            yield Sample(ALL_TEST_SETS, conditioning, scores, resampled_mean(tests) if tests else None)
        yield from samples


def each_test_set(results: Results, design: Design, terms: Terms, conditioning: str) -> Iterator[Sample]:
    asked = conditioning == design.conditioning or results.repeats_the_paper
    scores = design.scores.T[design.test_conditionings.index(conditioning)]
    for name, own in zip(design.test_sets, scores, strict=True):
        test = terms.get((name, conditioning))
        drawn = (test.resampled, len(test.terms)) if test else (None, 0)
        yield Sample(name, conditioning, own, *drawn, asked)


def parts_of_test_sets(results: Results, design: Design, terms: Terms, by: Sequence[str]) -> Iterator[Sample]:
    """Yield the subgroups of `by`, and those of the lesion's size wherever the runs have counts."""
    if by and not terms:
        raise UserError("by= needs a study's folder, and an outcome that is put together from single images.")
    wholes = {name: test for (name, own), test in terms.items() if own == design.conditioning}
    known = {name: _known(results, design, name) for name in design.test_sets if name in wholes}
    asked = subgroup_columns(by, (column for facts in known.values() for column in facts), _AGAIN)
    for name, facts in known.items():
        for about, ids in subgroups(facts.reindex(wholes[name].terms.index).filter(asked)):
            part = wholes[name].of(ids)
            yield Sample(name, design.conditioning, part.scores(), part.resampled, subgroup=about)


def _known(results: Results, design: Design, test_set: str) -> pd.DataFrame:
    """Gather what is known of each test image, by image id."""
    rows = design.rows[design.rows["test_set"] == test_set].drop_duplicates("run")
    facts = results.facts_of(rows["stored_name"].iloc[0]).drop(columns=CASE, errors="ignore")
    sizes = [
        test.sizes for row in rows.itertuples() if (test := results.test_of(row)) and test.sizes is not None
    ]
    return pd.concat(sizes).groupby(level=0).first().to_frame(SIZE).join(facts) if sizes else facts
