"""The Dice that annotators would reach on an image, learnt from a frozen encoder's features."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVR
from sklearn.utils import gen_batches

from lesion_agreement.agreement.evidence import LEAST_IMAGES, evidence, evidence_terms
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.cases import find_cases
from lesion_agreement.data.splits.folds import deal
from lesion_agreement.data.splits.parts import shuffle_key
from lesion_agreement.errors import UserError
from lesion_agreement.progress import Progress

log = logging.getLogger(__name__)

Floats = NDArray[np.floating]
Rows = NDArray[np.intp]
Tokens = Callable[[int], NDArray[np.float32]]  # the features [grid, grid, channels] of the image in a row

FORMAT_VERSION = 1
_FOLDS = 5
_LEAST_CORRELATION = 0.3
_TOKENS, _RIDGE = 32_768, 0.1  # that the lesion's score is fitted to, and the penalty for each
_MOST_KNOWN = 5000  # the kernel grows with the square
_COST, _TOLERANCE = 0.3, 0.03  # of the support vector regression
_SMALL = 1e-3


def rank_images(data: Dataset, dice: pd.Series, tokens_of: Tokens) -> pd.DataFrame:
    """`dice` is from `known_agreement`. An image whose Dice is known is estimated without its case's."""
    values, described = dice.to_numpy(), describe(data, tokens_of)
    known, unknown = np.flatnonzero(dice.notna()), np.flatnonzero(dice.isna())
    cases = data.images.assign(case=find_cases([data]), turn=0, label="").iloc[known]
    if cases["case"].nunique() < _FOLDS:
        raise UserError(
            f"The images of known agreement show only {cases['case'].nunique()} lesions or patients, and "
            f"checking the estimate needs {_FOLDS}. Add images of others."
        )
    folds, estimates = deal(cases, _FOLDS, "second_opinion"), np.empty(len(values))
    for fold in range(_FOLDS):
        left_out = known[folds == fold]
        estimates[left_out] = expected_dice(described, values, known[folds != fold], left_out)
    estimates[unknown] = expected_dice(described, values, known, unknown)
    _report(values[known], estimates[known])
    table = data.images[["image_id", "n_masks"]].assign(expected_dice=estimates, dice=values).round(5)
    table = table[table["n_masks"] < 2].sort_values(["expected_dice", "image_id"], ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table.assign(synthetic=int(data.synthetic), format_version=FORMAT_VERSION)


def refuse_unrankable(data: Dataset, dice: pd.Series) -> None:
    if (data.images["n_masks"] > 1).all():
        raise UserError(
            f"Every image of {data.name} has several masks, and audit ranks those. Add images with one mask "
            "or none: 'data.root=[DIR,PHOTOS]'."
        )
    if dice.count() < LEAST_IMAGES:
        raise UserError(
            f"The agreement of {dice.count()} images is known, and learning it needs {LEAST_IMAGES}. Add "
            "images with several masks to data.root, or give agreement=TABLE with image_id and dice."
        )


def _report(dice: np.ndarray, estimates: np.ndarray) -> None:
    correlation = spearmanr(dice, estimates).statistic if np.ptp(dice) else 0
    log.info(
        "Cross-validated on %d images, the estimate is off by %.3f on average (their median Dice: by %.3f), "
        "with a rank correlation of %.2f.",
        *(len(dice), np.abs(estimates - dice).mean(), np.abs(np.median(dice) - dice).mean(), correlation),
    )
    if not correlation >= _LEAST_CORRELATION:
        log.warning("That order is little better than chance. Learn from more images of known agreement.")


class Descriptions(NamedTuple):
    """Rows whose squared distances go into a Gaussian kernel as they are."""

    of_image: Floats
    with_mask: Floats
    has_mask: NDArray[np.bool_]


def describe(data: Dataset, tokens_of: Tokens) -> Descriptions:
    """The features' means over the lesion and over the skin, how clear the two are, and a mask's evidence.

    Of several masks one is drawn, so that these images look like those that are to be ranked.
    """
    ids, spans = data.images["image_id"], data.mask_spans()
    drawn = {
        row: span[int.from_bytes(shuffle_key("mask", ids[row])) % len(span)]
        for row, span in enumerate(spans)
        if span
    }
    scorer, pixels = _lesion_scorer(data, tokens_of, drawn), data.pixels()
    masks = data.conditioned("none")
    means = np.empty((2, len(ids), scorer.n_features_in_), np.float32)
    clarity, of_mask = np.empty((len(ids), 4)), np.full((len(ids), 5), np.nan)
    for row in Progress(range(len(ids)), "Describing"):
        tokens = tokens_of(row)
        score = tokens @ scorer.coef_ + scorer.intercept_
        for side, share in enumerate((score, 1 - score)):
            means[side, row] = np.tensordot(weights := share.clip(0, 1) ** 2 + 1e-4, tokens) / weights.sum()
        fine = cv2.resize(score, (data.mask_size,) * 2, interpolation=cv2.INTER_CUBIC)
        wide, area, narrow = ((fine > level).mean() + _SMALL for level in (0.25, 0.5, 0.75))
        clarity[row] = np.log(area), narrow / wide, area / wide, score.max()
        if row in drawn:
            mask = masks[drawn[row]]
            misfit, _, *shape = evidence_terms(np.array([evidence(mask, fine, pixels[row])]))[0]
            of_mask[row] = misfit, *shape, *np.log((mask.mean() + _SMALL) / np.array([1, area]))
    groups = [*means, clarity]
    return Descriptions(
        _joined(groups), _joined([*groups, of_mask] if drawn else groups), ids.index.isin(drawn)
    )


def expected_dice(described: Descriptions, dice: Floats, taught: Rows, wanted: Rows) -> Floats:
    """Learn from the `dice` of the images `taught`. A mask counts if enough of those have one too."""
    masked = taught[described.has_mask[taught]]
    by_mask = described.has_mask[wanted] & (len(masked) >= min(LEAST_IMAGES, len(taught)))
    estimates = np.empty(len(wanted))
    for rows, known, these in (
        (described.with_mask, masked, by_mask),
        (described.of_image, taught, ~by_mask),
    ):
        if these.any():
            known = np.random.default_rng(0).permutation(known)[:_MOST_KNOWN]
            estimates[these] = np.concatenate([*_regress(rows[known], dice[known], rows[wanted[these]])])
    return estimates.clip(0, 1)


def _regress(known: Floats, dice: Floats, wanted: Floats) -> Iterator[Floats]:
    """A matrix product makes the kernel many times faster than the solver would."""
    model = SVR(kernel="precomputed", C=_COST, epsilon=_TOLERANCE).fit(rbf_kernel(known, gamma=1), dice)
    for batch in gen_batches(len(wanted), _MOST_KNOWN):
        yield model.predict(rbf_kernel(wanted[batch], known, gamma=1))


def _lesion_scorer(data: Dataset, tokens_of: Tokens, drawn: dict[int, int]) -> Ridge:
    """From a token to the lesion's share of it. Without any mask, a disk in the middle stands for them."""
    generator, grid = np.random.default_rng(0), len(tokens_of(0))
    rows = generator.permutation(list(drawn) or len(data.images))[: _TOKENS // 32]
    masks, disk = data.conditioned("none"), np.hypot(*np.mgrid[-1:1:64j, -1:1:64j]) < 0.6
    tokens, shares = [], []
    for row in rows:
        mask = masks[drawn[row]] if drawn else disk
        places = np.divmod(generator.permutation(grid**2)[: _TOKENS // len(rows)], grid)
        tokens.append(tokens_of(row)[places])
        shares.append(cv2.resize(mask.astype(np.float32), (grid, grid), interpolation=cv2.INTER_AREA)[places])
    return Ridge(_RIDGE * sum(map(len, shares))).fit(np.concatenate(tokens), np.concatenate(shares))


def _joined(groups: list[Floats]) -> Floats:
    """Each group counts the same, however many columns it has. Two random rows are then 1 apart."""
    scaled = (scale(group.astype(float)) / np.sqrt(2 * len(groups) * group.shape[1]) for group in groups)
    return np.hstack([group.astype(np.float32) for group in scaled])
