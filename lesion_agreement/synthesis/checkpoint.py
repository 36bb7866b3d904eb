"""A trained generator, and all that its checkpoint says of how it was trained."""

from pathlib import Path
from typing import Any, NamedTuple

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError
from lesion_agreement.synthesis.maps import MapFormat
from lesion_agreement.synthesis.networks import Generator
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.encoders import network_of


class Training(NamedTuple):
    form: MapFormat
    data_keys: dict[str, Any]  # the `data.*` keys that split its data and set the working sizes
    held_out: bool
    mask_models: Seen  # what the models saw that predicted its masks


def load_generator(checkpoint: Path) -> tuple[Generator, Training]:
    contents = read_checkpoint(checkpoint)
    facts = contents.get("description", {})
    if (task := facts.get("task")) != "synthesis":
        found = f"a network of task={task}" if task else "no finished network"
        raise UserError(f"{checkpoint} holds {found}. Give the best.ckpt of a run with task=synthesis.")
    stored = facts.get("mask_models")  # version 1 has none
    models = Seen(complete=False) if stored is None else Seen.from_bytes(stored.numpy(), checkpoint)
    training = Training(MapFormat(**facts["form"]), facts["data"], facts["held_out"], models)
    return network_of(contents, Generator), training
