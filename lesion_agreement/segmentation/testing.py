"""Score a network on a test set: one prediction an image, counted against every mask and conditioning."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.io.atomic import replacing
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.masks.overlap import confusion_counts
from lesion_agreement.reports.outlines import draw_outlines
from lesion_agreement.runs.folder import Rank, RunFolder
from lesion_agreement.scoring.ceiling import PAIR_COLUMNS, pair_counts
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.segmentation.datamodule import Images
from lesion_agreement.segmentation.networks import Segmenter, at_size
from lesion_agreement.training.probes.features import Features
from lesion_agreement.training.task import Scored

_TRUTH_COLOR, _PREDICTION_COLOR = (0, 220, 70), (30, 60, 255)
_EXAMPLE_SIZE = (256, 256)
_BATCH_SIZE = 8
_COLUMNS = [
    *("test_set", "test_conditioning", "image_id", "group", "mask", "annotator"),
    *("tp", "fp", "fn", "tn", "soft_intersection", "soft_union"),
]


def score_test_set(
    network: Segmenter, name: str, data: Dataset, conditionings: Sequence[Conditioning], folder: RunFolder
) -> Scored:
    counts, pairs = count_test_set(network, name, data, conditionings)
    means = image_scores(counts).groupby("test_conditioning", sort=False)["jaccard"].mean()
    shown = ", ".join(f"{conditioning} {mean:.4f}" for conditioning, mean in means.items())
    examples = save_examples(network, name, data, counts, folder)
    return Scored({"counts": counts, "pairs": pairs}, f"Jaccard {shown}", examples)


def count_test_set(
    network: Segmenter, name: str, data: Dataset, conditionings: Sequence[Conditioning]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `counts.csv` and `pairs.csv` for one test set, at `data.mask_size`.

    The pairs are of the masks as drawn, whatever the conditionings: no annotator drew a convex hull.
    """
    truths = {conditioning: data.conditioned(conditioning) for conditioning in conditionings}
    drawn, annotators = data.conditioned("none"), data.masks["annotator"].tolist()
    predictions = probabilities(network, data, range(len(data.images)))
    progress = tqdm(predictions, f"Scoring {name}", len(data.images), leave=False, unit="image", disable=None)
    counts, pairs = [], []
    for image, probability in zip(data.images.itertuples(), progress, strict=True):
        predicted, mass = probability > 0.5, float(probability.sum())
        own, about = range(image.first_mask, image.first_mask + image.n_masks), (image.image_id, image.group)
        for conditioning, masks in truths.items():
            for number, row in enumerate(own):
                truth = masks[row]
                tp, fp, fn, tn = confusion_counts(predicted, truth)
                shared = float(probability[truth].sum())
                soft = round(shared, 3), round(mass + tp + fn - shared, 3)
                counts.append((name, conditioning, *about, number, annotators[row], tp, fp, fn, tn, *soft))
        if len(own) > 1:
            found = pair_counts([drawn[row] for row in own], [annotators[row] for row in own], predicted)
            pairs += [(name, *about, *pair) for pair in found]
    pair_columns = ["test_set", "image_id", "group", *PAIR_COLUMNS]
    return pd.DataFrame(counts, columns=_COLUMNS), pd.DataFrame(pairs, columns=pair_columns)


def save_examples(
    network: Segmenter, name: str, data: Dataset, counts: pd.DataFrame, folder: RunFolder
) -> dict[Rank, str]:
    """Draw the best, median and worst prediction, since the analysis has no data set to draw them from."""
    conditioning = counts["test_conditioning"].iloc[0]
    scores = image_scores(counts[counts["test_conditioning"] == conditioning])["jaccard"]
    order = np.argsort(scores.to_numpy(), kind="stable")
    rows: dict[Rank, int] = {"best": order[-1], "median": order[len(order) // 2], "worst": order[0]}
    pixels, masks = data.pixels(), data.conditioned(conditioning)
    predictions = probabilities(network, data, list(rows.values()))
    for (rank, row), probability in zip(rows.items(), predictions, strict=True):
        first, n_masks = data.images.loc[row, ["first_mask", "n_masks"]]
        drawn = draw_outlines(
            np.asarray(Image.fromarray(pixels[row]).resize(_EXAMPLE_SIZE)),
            [*(masks[mask] for mask in range(first, first + n_masks)), probability > 0.5],
            [*[_TRUTH_COLOR] * n_masks, _PREDICTION_COLOR],
        )
        path = folder.example(name, rank)
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            Image.fromarray(drawn).save(partial, "JPEG", quality=85, subsampling=0)
    return {rank: data.images["image_id"][row] for rank, row in rows.items()}


@torch.inference_mode()
def probabilities(network: Segmenter, data: Dataset, rows: Sequence[int]) -> Iterator[NDArray[np.float32]]:
    inputs = Features(network.probe.encoder, data) if network.is_probe else Images(data)
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = inputs.batch(rows[start : start + _BATCH_SIZE])
        logits = network(*(values.to(network.mean.device) for values in batch.values()))
        yield from at_size(logits, data.mask_size).sigmoid().cpu().numpy()
