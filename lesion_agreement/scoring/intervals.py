"""The bootstrap over test images."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

RESAMPLES = 2000
_CHUNK = 100  # resamples held in memory at once


def cases_of(images: pd.DataFrame) -> NDArray[np.intp]:
    """A number for each row, shared by the images of one `group`: a lesion or a patient."""
    alone = np.where(images["group"] == "", np.arange(len(images)), -1)
    return images.groupby([images["group"], alone], sort=False).ngroup().to_numpy()


def bootstrap_means(
    scores: NDArray[np.float64], rng: np.random.Generator, cases: NDArray[np.intp] | None = None
) -> NDArray[np.float64]:
    """[resample, column] means of [image, column] scores. All columns get the same draws, so they are paired.

    Images with one number in `cases` are drawn together. NaN marks an image that a column lacks; a
    resample with none of a column's images is NaN there.
    """
    by_case = pd.DataFrame(scores).groupby(np.arange(len(scores)) if cases is None else cases)
    sums, present, n_cases = by_case.sum().to_numpy(), by_case.count().to_numpy(float), by_case.ngroups
    with np.errstate(invalid="ignore"):
        return np.vstack([counts @ sums / (counts @ present) for counts in _case_counts(n_cases, rng)])


def bootstrap(
    statistic: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    rng: np.random.Generator,
    cases: NDArray[np.intp],
) -> NDArray[np.float64]:
    """[resample, ...] values of a statistic that takes [resample, row] weights: how often a row was drawn.

    Rows with one number in `cases` are drawn together. Equal generators give equal draws, so paired ones.
    """
    names, numbers = np.unique(cases, return_inverse=True)
    return np.concatenate([statistic(counts[:, numbers]) for counts in _case_counts(len(names), rng)])


def interval(drawn: NDArray[np.float64]) -> list[float] | None:
    """The 95% percentile interval of the resamples in which the score exists."""
    known = drawn[np.isfinite(drawn)]
    return np.percentile(known, [2.5, 97.5]).tolist() if len(known) else None


def swaps(rng: np.random.Generator, cases: NDArray[np.intp]) -> Iterator[NDArray[np.float64]]:
    """[resample, row] blocks of a paired permutation test: 1 where a row's case stays, 0 where it swaps."""
    for _ in _chunks():
        yield rng.choice((0.0, 1.0), (_CHUNK, cases.max() + 1))[:, cases]


def _chunks() -> Iterable[int]:
    return tqdm(range(RESAMPLES // _CHUNK), "Resampling", leave=False, delay=1, disable=None)


def _case_counts(n_cases: int, rng: np.random.Generator) -> Iterator[NDArray[np.float64]]:
    for _ in _chunks():
        drawn = rng.integers(n_cases, size=(_CHUNK, n_cases))
        yield np.array([np.bincount(row, minlength=n_cases) for row in drawn], dtype=float)
