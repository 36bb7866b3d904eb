"""One prediction an image, counted against every mask and conditioning of a test set."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.masks.boundary import SurfaceDistances, outline_distances
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.overlap import confusion_counts
from lesion_agreement.progress import Progress
from lesion_agreement.scoring.ceiling import PAIR_COLUMNS, pair_counts
from lesion_agreement.scoring.outlines import outline_scores
from lesion_agreement.scoring.soft import soft_scores
from lesion_agreement.tasks import MEASURED

_TOLERANCE = 0.01  # of the surface Dice, as a share of the frame's side
_COLUMNS = [
    *("test_set", "test_conditioning", "image_id", "group", "mask", "annotator"),
    *("tp", "fp", "fn", "tn", "soft_intersection", "soft_union", *MEASURED),
]


def count_test_set(
    predictions: Iterable[NDArray[np.float32]],
    name: str,
    data: Dataset,
    conditionings: Sequence[Conditioning],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `counts.csv` and `pairs.csv`, from each image's probabilities at `data.mask_size`.

    They are [M, M], or [1 + K, M, M] with K outlines after the usual mask. The pairs are of the masks as
    drawn, whatever the conditionings: no annotator drew a convex hull.
    """
    truths = {conditioning: data.conditioned(conditioning) for conditioning in conditionings}
    drawn, annotators = data.conditioned("none"), data.masks["annotator"].tolist()
    progress = Progress(predictions, f"Scoring {name}", len(data.images))
    counts, pairs, tolerance = [], [], max(1, _TOLERANCE * data.mask_size)
    for image, own, maps in zip(data.images.itertuples(), data.mask_spans(), progress, strict=True):
        probability, *further = maps.reshape(-1, *maps.shape[-2:])
        predicted, mass, about = probability > 0.5, float(probability.sum()), (image.image_id, image.group)
        outlines = [each > 0.5 for each in further] or [predicted]
        for conditioning, stored in truths.items():
            masks = [stored[row] for row in own]
            of_image = *soft_scores(probability, masks), *outline_scores(outlines, masks)
            for number, (row, truth) in enumerate(zip(own, masks, strict=True)):
                tp, fp, fn, tn = confusion_counts(predicted, truth)
                shared, distances = float(probability[truth].sum()), outline_distances(predicted, truth)
                soft = round(shared, 3), round(mass + tp + fn - shared, 3)
                measured = *SurfaceDistances.of(distances), float((distances <= tolerance).mean()), *of_image
                counted = tp, fp, fn, tn, *soft, *(round(value, 7) for value in measured)
                counts.append((name, conditioning, *about, number, annotators[row], *counted))
        if len(own) > 1:
            found = pair_counts([drawn[row] for row in own], [annotators[row] for row in own], predicted)
            pairs += [(name, *about, *pair) for pair in found]
    pair_columns = ["test_set", "image_id", "group", *PAIR_COLUMNS]
    return pd.DataFrame(counts, columns=_COLUMNS), pd.DataFrame(pairs, columns=pair_columns)
