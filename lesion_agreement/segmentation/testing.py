"""Score a network on a test set, and draw some of its predictions."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.io.atomic import replacing
from lesion_agreement.masks.conditioning import Conditioning
from lesion_agreement.reports.outlines import draw_prediction
from lesion_agreement.runs.folder import Rank, RunFolder
from lesion_agreement.scoring.counting import count_test_set
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.segmentation.datamodule import Images
from lesion_agreement.segmentation.networks import Segmenter, at_size
from lesion_agreement.training.probes.features import Features
from lesion_agreement.training.task import Scored

_EXAMPLE_SIZE = (256, 256)
_BATCH_SIZE = 8


def score_test_set(
    network: Segmenter, name: str, data: Dataset, conditionings: Sequence[Conditioning], folder: RunFolder
) -> Scored:
    counts, pairs = count_test_set(
        probabilities(network, data, range(len(data.images))), name, data, conditionings
    )
    means = image_scores(counts).groupby("test_conditioning", sort=False)["jaccard"].mean()
    shown = ", ".join(f"{conditioning} {mean:.4f}" for conditioning, mean in means.items())
    examples = save_examples(network, name, data, counts, folder)
    return Scored({"counts": counts, "pairs": pairs}, f"Jaccard {shown}", examples)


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
        image = np.asarray(Image.fromarray(pixels[row]).resize(_EXAMPLE_SIZE))
        drawn = draw_prediction(image, [masks[at] for at in range(first, first + n_masks)], probability > 0.5)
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
