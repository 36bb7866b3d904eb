"""The runs' scores on other draws of the test images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lesion_agreement.scoring.intervals import bootstrap_means
from lesion_agreement.study.design import Design
from lesion_agreement.study.image_facts import CASE
from lesion_agreement.study.results import Results
from lesion_agreement.study.run_scores import from_means
from lesion_agreement.study.statistics.run_model import Matrix
from lesion_agreement.study.statistics.uncertainty import Resampled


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
