"""The one scorer of lesion masks, for `train`, `evaluate` and `import_runs`.

A prediction is drawn at the size of each true mask, so distances are in that mask's own pixels.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from math import lcm
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # it loads optimize when that is used, so a single mask need not wait for it
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.boundary import SurfaceDistances, outline_distances
from lesion_agreement.masks.conditioning import Conditioning, Mask
from lesion_agreement.masks.overlap import confusion_counts, dice, jaccard
from lesion_agreement.masks.resize import positive_part, resize_mask
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.scoring.attributes import COUNTS
from lesion_agreement.scoring.ceiling import PAIR_COLUMNS, pair_counts
from lesion_agreement.tasks import MEASURED

SKETCH_SIDE = 256
_BINS = 10
_TOLERANCE = 0.01  # of the surface Dice, as a share of the frame's longer side
_COUNT_COLUMNS = [
    *("test_set", "test_conditioning", "image_id", "group", "mask", "annotator"),
    *(*COUNTS, "soft_intersection", "soft_union", *MEASURED),
]
_PAIR_COLUMNS = ["test_set", "image_id", "group", *PAIR_COLUMNS]

Scores = dict[str, float]
DrawMask = Callable[[int, int], Mask]  # draws a predicted mask at a height and width


class ImagePrediction(NamedTuple):
    masks: Sequence[DrawMask]  # the usual mask, then any plausible outlines
    probability: NDArray[np.float32]  # of the usual mask, on the square of `data.mask_size`


def count_pixels(predicted: Mask, truth: Mask) -> Scores:
    return dict(zip(COUNTS, confusion_counts(predicted, truth), strict=True))


def score_masks(masks: Sequence[DrawMask], truths: Sequence[Mask]) -> list[Scores]:
    """Score an image's usual mask against each true mask, and its outlines against them as a set.

    The outlines follow the usual mask in `masks`. Without any, the usual mask is the one outline.
    """
    usual, *outlines = masks
    alike = _at_one_size(truths)
    of_set = outline_scores([draw(*alike[0].shape) for draw in outlines or [usual]], alike)._asdict()
    rows = []
    for truth in truths:
        predicted = usual(*truth.shape)
        distances, tolerance = outline_distances(predicted, truth), max(1, _TOLERANCE * max(truth.shape))
        of_outline = SurfaceDistances.of(distances)._asdict()
        of_outline["surface_dice"] = float((distances <= tolerance).mean())
        rows.append(count_pixels(predicted, truth) | of_outline | of_set)
    return rows


def score_pairs(usual: DrawMask, truths: Sequence[Mask], annotators: Sequence[str]) -> list[tuple]:
    """Return an image's rows of `PAIR_COLUMNS` for the human ceiling. A single true mask gives none."""
    if len(truths) < 2:
        return []
    alike = _at_one_size(truths)
    return pair_counts(alike, annotators, usual(*alike[0].shape))


def count_test_set(
    predictions: Iterable[ImagePrediction], name: str, data: Dataset, conditionings: Sequence[Conditioning]
) -> tuple[pd.DataFrame, pd.DataFrame, NDArray[np.uint8]]:
    """Return the rows of a run's `counts.csv` and `pairs.csv`, and the masks as packed bits, for figures.

    The pairs are of the masks as drawn, whatever the conditionings, since no annotator drew a convex hull.
    """
    squares = {conditioning: data.conditioned(conditioning) for conditioning in conditionings}
    images, spans = data.images[["image_id", "group"]].to_dict("records"), data.mask_spans()
    annotators = data.masks["annotator"].tolist()
    sketches = np.zeros((len(images), SKETCH_SIDE, SKETCH_SIDE // 8), np.uint8)

    def score(numbered: tuple[int, ImagePrediction]) -> tuple[list[dict], list[tuple]]:
        position, prediction = numbered
        image, span = {"test_set": name} | images[position], spans[position]
        masks = [cache(draw) for draw in prediction.masks]
        drawn, names = [data.mask_cache.read(row).lesion for row in span], annotators[span.start : span.stop]
        sketches[position] = np.packbits(masks[0](SKETCH_SIDE, SKETCH_SIDE), axis=1)
        counts = []
        for conditioning, stored in squares.items():
            on_square = [stored[row] for row in span]
            truths = drawn if conditioning == "none" else list(map(_stretched_back, on_square, drawn))
            soft = _soft_columns(prediction.probability, on_square)
            for number, scores in enumerate(score_masks(masks, truths)):
                which = {"test_conditioning": conditioning, "mask": number, "annotator": names[number]}
                counts.append(image | which | scores | soft[number])
        return counts, [(*image.values(), *pair) for pair in score_pairs(masks[0], drawn, names)]

    results = list(on_all_cores(score, enumerate(predictions), f"Scoring {name}", len(images)))
    counts = pd.DataFrame([row for rows, _ in results for row in rows], columns=_COUNT_COLUMNS)
    pairs = pd.DataFrame([row for _, rows in results for row in rows], columns=_PAIR_COLUMNS)
    return counts.round(7), pairs, sketches


def _soft_columns(probability: NDArray[np.float32], truths: Sequence[Mask]) -> list[Scores]:
    """Score the probabilities themselves against each true mask, all on one square."""
    of_image, mass, rows = soft_scores(probability, truths)._asdict(), float(probability.sum()), []
    for truth in truths:
        shared = float(probability[truth].sum())
        union = mass + np.count_nonzero(truth) - shared
        rows.append(of_image | {"soft_intersection": round(shared, 3), "soft_union": round(union, 3)})
    return rows


def _stretched_back(conditioned: Mask, original: Mask) -> Mask:
    """Bring a mask that was conditioned on the square to the size at which it was drawn."""
    return positive_part(conditioned.astype(np.float32) - 0.5, *original.shape)


def _at_one_size(masks: Sequence[Mask]) -> list[Mask]:
    """Resize the masks to the smallest of them, which has no detail that the others lack."""
    shape = min(mask.shape for mask in masks)
    return [resize_mask(mask, *shape) for mask in masks]


class OutlineScores(NamedTuple):
    ged: float  # the squared generalised energy distance with 1 - Jaccard, over all pairs
    matched_jaccard: float  # the mean over the best one-to-one pairs, with both sets repeated to one length


def outline_scores(outlines: Sequence[Mask], masks: Sequence[Mask]) -> OutlineScores:
    """Score a set of plausible outlines against the annotators' masks, all of one shape.

    Two empty masks are alike.
    """
    bits, count = np.stack([np.packbits(mask) for mask in (*outlines, *masks)]), len(outlines)
    shared = np.stack([np.bitwise_count(row & bits).sum(axis=1, dtype=np.int64) for row in bits])
    areas = shared.diagonal()
    overlaps = jaccard(shared, areas[:, None] - shared, areas - shared)
    across = overlaps[:count, count:]
    ged = overlaps[:count, :count].mean() + overlaps[count:, count:].mean() - 2 * across.mean()
    if min(across.shape) > 1:
        square = np.tile(across, [lcm(*across.shape) // side for side in across.shape])
        across = square[scipy.optimize.linear_sum_assignment(square, maximize=True)]
    return OutlineScores(max(float(ged), 0), float(across.mean()))


class SoftScores(NamedTuple):
    soft_dice: float  # the mean Dice of the two maps, each cut at 0.1, 0.2, ... 0.9; a tie is lesion
    calibration_error: float  # their absolute difference within ten bins of probability, by its pixels
    brier_score: float  # their mean squared difference


def soft_scores(probability: NDArray[np.floating], masks: Sequence[Mask]) -> SoftScores:
    """Score a map of probabilities against the share of annotators who call each pixel lesion."""
    values, n_masks = probability.ravel(), len(masks)
    votes = np.sum(masks, axis=0, dtype=np.int16).ravel()
    cells = np.minimum((values * _BINS).astype(np.intp), _BINS - 1) * (n_masks + 1) + votes
    # Both [bin, votes]. All else is arithmetic on these two small tables.
    pixels, mass = (np.bincount(cells, w, _BINS * (n_masks + 1)).reshape(_BINS, -1) for w in (None, values))
    shares, cuts = np.arange(n_masks + 1) / n_masks, np.arange(1, _BINS)[:, None]
    predicted, true = np.arange(_BINS) >= cuts, np.arange(n_masks + 1) * _BINS >= cuts * n_masks
    tp, fp, fn = (
        ((rows @ pixels) * columns).sum(1)
        for rows, columns in ((predicted, true), (predicted, ~true), (~predicted, true))
    )
    squares = np.square(values).sum(dtype=float) - 2 * mass.sum(0) @ shares + pixels.sum(0) @ shares**2
    gaps = np.abs(mass.sum(1) - pixels @ shares).sum()
    return SoftScores(
        float(dice(tp, fp, fn).mean()), float(gaps) / values.size, max(squares, 0) / values.size
    )
