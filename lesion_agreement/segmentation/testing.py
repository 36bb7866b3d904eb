"""A trained network on cached images: its scores, examples, band's calibration and best style."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from lesion_agreement.data.dataset import Dataset, load_dataset
from lesion_agreement.data.settings import DataSettings, default_cache_dir
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.inference.settings import PredictSettings
from lesion_agreement.masks.resize import positive_part
from lesion_agreement.runs.folder import Rank, RunFolder
from lesion_agreement.scoring.band import depth_map, needed_margin
from lesion_agreement.scoring.counting import SKETCH_SIDE, ImagePrediction, outline_scores
from lesion_agreement.scoring.segmentation import image_scores
from lesion_agreement.segmentation.networks import Segmenter, at_size, mask_confidence
from lesion_agreement.training.batches import filled_up, in_batches, on_device, stacked
from lesion_agreement.training.probes.features import Features

log = logging.getLogger(__name__)

_BATCH_SIZE = 8


def scored_predictions(network: Segmenter, data: Dataset) -> Iterator[ImagePrediction]:
    """Draw the masks from the network's own logits, as `predict` does."""
    for logits in predicted_logits(network, data, range(len(data.images)), size=network.description["size"]):
        masks = [partial(positive_part, plane) for plane in logits.numpy()]
        yield ImagePrediction(masks, at_size(logits[0], data.mask_size).sigmoid().numpy())


def save_examples(
    name: str, data: Dataset, counts: pd.DataFrame, sketches: NDArray[np.uint8], folder: RunFolder
) -> dict[Rank, str]:
    """Keep all masks, and the median and worst image, since the analysis has no data set to draw from."""
    conditioning = counts["test_conditioning"].iloc[0]
    scores = image_scores(counts[counts["test_conditioning"] == conditioning])["jaccard"]
    order = np.argsort(scores.to_numpy(), kind="stable")
    rows: dict[Rank, int] = {"median": order[len(order) // 2], "worst": order[0]}
    pixels, masks, spans = data.pixels(), data.conditioned(conditioning), data.mask_spans()
    shown = {}
    for rank, row in rows.items():
        shown[f"{rank}_image"] = np.asarray(Image.fromarray(pixels[row]).resize((SKETCH_SIDE, SKETCH_SIDE)))
        shown[f"{rank}_truths"] = np.array([masks[at] for at in spans[row]])
    folder.write_sketches(name, data.images["image_id"], masks=sketches, **shown)
    return {rank: data.images["image_id"][row] for rank, row in rows.items()}


def calibration_table(network: Segmenter, data: Dataset, cases: NDArray[np.intp]) -> pd.DataFrame:
    """Return the margin that the band needs to hold each mask as it was drawn, and what verdicts need."""
    masks, rows = data.conditioned("none"), []
    logits = predicted_logits(network, data, range(len(data.images)))
    images = zip(data.images["image_id"], pd.factorize(cases)[0], data.mask_spans(), logits, strict=True)
    for image_id, case, own, planes in images:
        depth, confidence = depth_map(planes[0].numpy()), round(float(mask_confidence(planes[0])), 5)
        jaccard = outline_scores([(planes[0] > 0).numpy()], [masks[row] for row in own]).matched_jaccard
        for number, row in enumerate(own):
            rows.append((image_id, case, number, needed_margin(depth, masks[row]), confidence, jaccard))
    return pd.DataFrame(rows, columns=["image_id", "case", "mask", "margin", "confidence", "jaccard"])


def choose_style(members: Sequence[Segmenter], settings: PredictSettings) -> tuple[str, Seen]:
    """Return the style that `predict` is asked for or that fits best, and the images that had a say."""
    known = [style for style in members[0].styles if all(style in member.styles for member in members)]
    named = [style for style in known if style.casefold() == (settings.style or "").casefold()]
    if len(known) < 2 or (settings.style and not named):
        raise UserError(
            f"The checkpoint has only these styles, which all its members must share: {some_of(known, 40)}. "
            "Choose one of them, or train with model.styles=annotator or another column."
        )
    if named:
        return named[0], Seen()
    scores = []
    for member in members:
        keys = DataSettings(root=settings.style_from, size=member.description["size"])
        try:
            examples = load_dataset(keys, settings.cache_dir or default_cache_dir())
        except UserError as error:
            raise UserError(f"style_from: {error}") from error
        scores.append(jaccard_by_style(member, examples).mean())
    ranked = pd.DataFrame(scores)[known].mean().sort_values(ascending=False, kind="stable")
    listed = ", ".join(f"{style} {score:.3f}" for style, score in ranked.items())
    log.info("Jaccard with the masks of %d images, by style: %s.", len(examples.images), listed)
    return ranked.index[0], Seen.of(examples)


def jaccard_by_style(network: Segmenter, data: Dataset) -> pd.DataFrame:
    """Return a row per image and a column per style, with the mean Jaccard over the image's masks."""
    masks, rows = data.conditioned("none"), []
    styled = predicted_logits(network, data, range(len(data.images)), every_style=True)
    for own, planes in zip(data.mask_spans(), styled, strict=True):
        truths = [masks[row] for row in own]
        rows.append([outline_scores([drawn], truths).matched_jaccard for drawn in (planes > 0).numpy()])
    return pd.DataFrame(rows, columns=network.styles)


@torch.inference_mode()
def predicted_logits(
    network: Segmenter, data: Dataset, rows: Sequence[int], every_style: bool = False, size: int | None = None
) -> Iterator[Tensor]:
    """Yield each image's mask and outlines [1 + K, S, S], or its mask in every style, on the CPU.

    The side S is `size`, or else `data.mask_size`.
    """
    features, pixels = Features(network.probe.encoder, data) if network.is_probe else None, data.pixels()
    for own in in_batches(rows, _BATCH_SIZE):
        whole = filled_up(own, _BATCH_SIZE)
        inputs = features.batch(whole) if features else stacked(image=[pixels[row] for row in whole])
        batch = on_device(inputs, network.mean.device).values()
        logits = network(*batch, every_head=True).drawn()[0] if every_style else network.with_outlines(*batch)
        yield from at_size(logits[: len(own)], size or data.mask_size).cpu()
