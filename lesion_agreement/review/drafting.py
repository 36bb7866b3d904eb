"""Trains a network on the finished masks, and drafts the others."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.prediction_folder import png_bytes
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.seen import SEEN_FILE, Seen
from lesion_agreement.masks.cleanup import fill_holes, largest_component
from lesion_agreement.masks.resize import positive_part
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.pixels.reading import read_geometry
from lesion_agreement.review.rounds import MASK
from lesion_agreement.runs.own_parts import modules_of
from lesion_agreement.runs.plan import plan_run
from lesion_agreement.segmentation.networks import Segmenter, load_network, mask_confidence
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.segmentation.testing import predicted_logits
from lesion_agreement.training.device import choose_device
from lesion_agreement.training.run import complete_run

log = logging.getLogger(__name__)


def trained_on(finished: Dataset, settings: TrainSettings, study: Path) -> Segmenter:
    """A run that learns from every image, since the reviewers' sample is its test."""
    images = finished.images[["image_id", "n_masks"]].assign(split="train", kappa=finished.kappas("none"))
    plan = plan_run(settings, PreparedData(finished, images, {}, [], finished.digest), study)
    log.info("Learning from %d images, in %s.", len(images), plan.folder.path)
    complete_run(plan)
    network = load_network(plan.folder.best_checkpoint, modules_of(settings.model.own))
    return network.to(choose_device(settings.trainer.accelerator))


def write_drafts(network: Segmenter, finished: Dataset, waiting: Dataset, folder: Path) -> pd.Series:
    """Write each waiting image's draft, as one lesion without holes. Returns their doubts."""
    (folder / SEEN_FILE.format("segmentation")).write_bytes(Seen.of(finished).to_bytes())
    images = waiting.images.to_dict("records")
    predicted = predicted_logits(network, waiting, range(len(images)), size=waiting.size)

    def write(pair: tuple[dict, Tensor]) -> float:
        image, planes = pair
        logits = planes[0].numpy()
        tidied = np.where(fill_holes(largest_component(logits > 0)), abs(logits), -abs(logits))
        mask = positive_part(tidied, image["height"], image["width"])
        content = png_bytes(mask, read_geometry(image["path"]).orientation)
        (folder / MASK.format(image["image_id"])).write_bytes(content)
        return 1 - float(mask_confidence(planes[0]))

    return pd.Series(on_all_cores(write, zip(images, predicted, strict=True), "Drafting", len(images)))
