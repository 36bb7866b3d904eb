"""`init=CHECKPOINT`: a run starts from an earlier one's weights, and has seen all that it saw."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.test_sets import apart_from_model
from lesion_agreement.errors import UserError
from lesion_agreement.runs.settings import RunSettings
from lesion_agreement.training.checkpoints import Checkpoint
from lesion_agreement.training.encoders import ImageNetwork


def with_first_model(data: PreparedData, path: Path, settings: RunSettings) -> PreparedData:
    """Apply `data.overlap` between the test sets and what the checkpoint's model has seen."""
    first, overlap = Checkpoint(path), settings.data.overlap
    seen = first.seen() | first.seen_by_mask_models() if first.task == "synthesis" else first.seen()
    if not len(seen.images) and overlap != "keep":
        raise UserError(
            f"Nothing says which images init={path} has seen. Put it back in its run's folder, beside "
            "split.csv, or give data.overlap=keep if it saw no test image."
        )

    def apart(fold: PreparedData) -> PreparedData:
        if settings.n_folds and not settings.cross_validation:  # the folds of `suspects` judge the pool
            pool_cases, seen_cases = CaseGraph([fold.pool, seen.images]).by_set()
            if np.isin(pool_cases, seen_cases).any():
                raise UserError(f"init={path} has seen images that the folds are to judge. Leave init out.")
        tests = apart_from_model(fold.pool, fold.test_sets, seen, f"init={path}", overlap)
        return replace(fold, test_sets=tests, inherited=fold.inherited | seen)

    return data.changed(apart)


def load_first_weights(network: nn.Module, path: Path, task: str) -> None:
    """Load the checkpoint's weights. The network's `adapted` fits them to what the new data changes."""
    first = Checkpoint(path)
    if first.task != task:
        raise UserError(f"init={path} holds no network of task={task}. Give the best.ckpt of such a run.")
    weights, theirs = first.give_up_weights(), first.description["network"]
    scaling = {name: each.clone() for name, each in network.state_dict().items() if name in ("mean", "std")}
    try:
        weights = network.adapted(weights, theirs) if isinstance(network, ImageNetwork) else weights
        network.load_state_dict(weights)
    except RuntimeError as error:
        described = ", ".join(f"{key} {value}" for key, value in theirs.items() if value)
        raise UserError(
            f"init={path} holds another network ({described}). Give the model's keys as for that run."
        ) from error
    if not all(values.allclose(weights[name]) for name, values in scaling.items()):
        raise UserError(
            f"init={path} scales its images differently. Give model.encoder and model.input_scaling as "
            "for that run."
        )
