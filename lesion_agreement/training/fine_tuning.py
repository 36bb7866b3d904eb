"""`init=CHECKPOINT`: a run starts from an earlier one's weights, and has seen all that it saw."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.parts import Overlap
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.data.splits.test_sets import apart_from_model
from lesion_agreement.errors import UserError
from lesion_agreement.training.checkpoints import read_checkpoint, seen_by
from lesion_agreement.training.encoders import ImageNetwork


def with_first_model(
    data: PreparedData, checkpoint: Path, overlap: Overlap, judges_pool: bool
) -> PreparedData:
    """Apply `data.overlap` between the test sets and what the checkpoint's model has seen."""
    seen = seen_by(checkpoint)
    if (stored := read_checkpoint(checkpoint).get("description", {}).get("mask_models")) is not None:
        seen |= Seen.from_bytes(stored.numpy(), checkpoint)
    if not len(seen.images) and overlap != "keep":
        raise UserError(
            f"Nothing says which images init={checkpoint} has seen. Put it back in its run's folder, beside "
            "split.csv, or give data.overlap=keep if it saw no test image."
        )
    if judges_pool:
        pool_cases, seen_cases = CaseGraph([data.pool, seen.images]).by_set()
        if np.isin(pool_cases, seen_cases).any():
            raise UserError(f"init={checkpoint} has seen images that the folds are to judge. Leave init out.")
    tests = apart_from_model(data.pool, data.test_sets, seen, f"init={checkpoint}", overlap)
    return replace(data, test_sets=tests, inherited=data.inherited | seen)


def load_first_weights(network: nn.Module, checkpoint: Path, task: str) -> None:
    """Load the checkpoint's weights. The network's `adapted` fits them to what the new data changes."""
    contents = read_checkpoint(checkpoint)
    first, weights = contents.get("description", {}), contents["state_dict"]
    if first.get("task") != task:
        raise UserError(
            f"init={checkpoint} holds no network of task={task}. Give the best.ckpt of such a run."
        )
    scaling = {
        name: values.clone() for name, values in network.state_dict().items() if name in ("mean", "std")
    }
    try:
        if isinstance(network, ImageNetwork):
            weights = network.adapted(weights, first["network"])
        network.load_state_dict(weights)
    except RuntimeError as error:
        described = ", ".join(f"{key} {value}" for key, value in first["network"].items() if value)
        raise UserError(
            f"init={checkpoint} holds another network ({described}). Give the model's keys as for that run."
        ) from error
    if not all(values.allclose(weights[name]) for name, values in scaling.items()):
        raise UserError(
            f"init={checkpoint} scales its images differently. Give model.encoder and model.input_scaling as "
            "for that run."
        )
