"""The runs' scores on other draws of the test images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lesion_agreement.scoring.intervals import bootstrap_means, cases_of
from lesion_agreement.study.design import Design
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
    groups: pd.Series
    seed: int  # the same under all conditionings, and another for each test set

    def of(self, ids: pd.Index) -> "ImageTerms":
        return ImageTerms(self.outcome, self.terms.loc[ids], self.widths, self.groups[ids], self.seed)

    def scores(self) -> Matrix:
        return self._by_run(self.terms.mean().to_numpy())

    @cached_property
    def resampled(self) -> Resampled | None:
        cases = cases_of(self.groups.to_frame("group"))
        if not cases.any():
            return None
        means = bootstrap_means(self.terms.to_numpy(), np.random.default_rng(self.seed), cases)
        return Resampled(self._by_run(means), int(cases.max()) + 1)

    def _by_run(self, means: Matrix) -> Matrix:
        parts = np.split(means, np.cumsum(self.widths)[:-1], axis=-1)
        return np.stack([from_means(self.outcome, part) for part in parts], axis=-1)


Terms = dict[tuple[str, str], ImageTerms]  # by test set and test conditioning


def image_terms(results: Results, design: Design) -> Terms:
    """Gather the runs' terms by test, or return nothing if the outcome has no terms for single images."""
    found = {}
    for (name, conditioning), rows in design.rows.groupby(["test_set", "test_conditioning"], sort=False):
        tests = [test for row in rows.itertuples() if (test := results.test_of(row))]
        if not (terms := [test.terms for test in tests if test.terms is not None]):
            return {}
        images = pd.concat(terms, axis=1).sort_index()
        groups = pd.Series(
            {image: group for test in tests for image, group in test.groups.items()}, dtype=str
        )
        found[name, conditioning] = ImageTerms(
            results.outcome,
            images,
            [part.shape[1] for part in terms],
            groups.reindex(images.index, fill_value=""),
            design.test_sets.index(name),
        )
    return found


def resampled_mean(terms: Terms, test_sets: list[str], conditioning: str, scale: int) -> Resampled | None:
    """Average the resampled scores over test sets, with the degrees of freedom of the smallest."""
    drawn = [terms[name, conditioning].resampled for name in test_sets if terms]
    known = [each for each in drawn if each]
    if len(known) < len(test_sets):
        return None
    return Resampled(scale * np.mean([each.scores for each in known], axis=0), min(e.n_cases for e in known))
