"""`init=CHECKPOINT`: a run starts from an earlier one's weights, and has seen all that it saw."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from lesion_agreement.data.splits.cases import CaseGraph
from lesion_agreement.data.splits.parts import Overlap
from lesion_agreement.data.splits.preparation import PreparedData
from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.training.checkpoints import read_checkpoint, seen_by

log = logging.getLogger(__name__)

_OF_THE_DATA = {"favour", "learnt"}  # buffers that describe the training data


def with_first_model(
    data: PreparedData, checkpoint: Path, overlap: Overlap, judges_pool: bool
) -> PreparedData:
    """Apply `data.overlap` between the test sets and what the checkpoint's model has seen."""
    seen, tests = seen_by(checkpoint), dict(data.test_sets)
    if (stored := read_checkpoint(checkpoint).get("description", {}).get("mask_models")) is not None:
        seen |= Seen.from_bytes(stored.numpy(), checkpoint)
    if not len(seen.images) and overlap != "keep":
        raise UserError(
            f"Nothing says which images init={checkpoint} has seen. Put it back in its run's folder, beside "
            "split.csv, or give data.overlap=keep if it saw no test image."
        )
    first, pool, *cases = CaseGraph([seen.images, data.pool, *(t.dataset for t in tests.values())]).by_set()
    if judges_pool and np.isin(pool, first).any():
        raise UserError(f"init={checkpoint} has seen images that the folds are to judge. Leave init out.")
    for (name, test), own in zip(data.test_sets.items(), cases, strict=True):
        if not (known := np.isin(own, first)).any():
            continue
        ids = test.dataset.images["image_id"][known].tolist()
        found = f"init={checkpoint} has seen the cases of {len(ids)} images of test set {name}"
        if overlap == "keep":
            test = replace(test, overlapping=sorted({*test.overlapping, *ids}))
        elif overlap == "drop_from_test" and not known.all():
            test = replace(test, dataset=test.dataset.subset(~known))
        else:
            raise UserError(
                f"{found}: {some_of(ids)}. Split the data as the first run did, choose another test set, or "
                "score only the other images with data.overlap=drop_from_test."
            )
        log.warning("%s (data.overlap=%s).", found, overlap)
        tests[name] = replace(
            test, left_out=[*test.left_out, f"{found} (data.overlap={overlap}): {', '.join(ids)}"]
        )
    return replace(data, test_sets=tests, inherited=data.inherited | seen)


def load_first_weights(network: nn.Module, checkpoint: Path, task: str) -> None:
    """All the weights, but for a classifier's last layer where the classes differ."""
    contents, ours = read_checkpoint(checkpoint), network.state_dict()
    first = contents.get("description", {})
    if first.get("task") != task:
        raise UserError(
            f"init={checkpoint} holds no network of task={task}. Give the best.ckpt of such a run."
        )
    same_classes = tuple(first["network"].get("classes", ())) == getattr(network, "classes", ())
    kept = _OF_THE_DATA | (set() if same_classes else {"head.weight", "head.bias"})
    try:
        network.load_state_dict(contents["state_dict"] | {name: ours[name] for name in kept & ours.keys()})
    except RuntimeError as error:
        described = ", ".join(f"{key} {value}" for key, value in first["network"].items() if value)
        raise UserError(
            f"init={checkpoint} holds another network ({described}). Give the model's keys as for that run."
        ) from error
