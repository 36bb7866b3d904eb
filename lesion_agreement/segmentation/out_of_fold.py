"""Predicts every image with the network of the fold that left its lesion out."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from lesion_agreement.agreement.suspect_ranking import Judged
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.test_sets import HOLDOUT
from lesion_agreement.inference.loading import load_predictor
from lesion_agreement.progress import Progress
from lesion_agreement.runs.own_parts import modules_of
from lesion_agreement.runs.plan import RunPlan
from lesion_agreement.segmentation.networks import at_size
from lesion_agreement.segmentation.settings import TrainSettings
from lesion_agreement.segmentation.testing import probabilities


def out_of_fold(plans: Sequence[RunPlan[TrainSettings]]) -> Iterator[Judged]:
    """`plans` has a trained run for each fold. The holdout, which none of them saw, is dealt among them."""
    for fold, plan in enumerate(plans):
        parts = {False: plan.data.pool.subset(~plan.images["selected"].to_numpy())}
        if holdout := plan.data.test_sets.get(HOLDOUT):
            reviewed = plan.data.review.apply(holdout.dataset)  # it is ranked here, not scored
            parts[True] = reviewed.subset(np.arange(len(reviewed.images)) % len(plans) == fold)
        for held_out, data in parts.items():
            if len(data.images):
                yield Judged(data, _probabilities(plan, data), fold, held_out)


@torch.inference_mode()
def _probabilities(plan: RunPlan[TrainSettings], data: Dataset) -> Iterator[NDArray[np.float32]]:
    accelerator, named = plan.settings.trainer.accelerator, sorted(modules_of(plan.settings.model.own))
    predictor = load_predictor(plan.folder.path, flips=True, accelerator=accelerator, allow_import=named)
    if plan.settings.model.is_probe:  # flips would pass through the encoder
        yield from probabilities(predictor.ensemble.members[0], data, range(len(data.images)))
        return
    pixels = data.pixels()
    for row in Progress(range(len(pixels)), f"Judging fold {plan.settings.left_out_fold}"):
        logits = predictor.ensemble([torch.tensor(pixels[row], device=predictor.device)])
        yield at_size(logits[None], data.mask_size)[0].sigmoid().cpu().numpy()
