"""A trained generator, and all that its checkpoint says of how it was trained."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lesion_agreement.data.twins.provenance import Fingerprints
from lesion_agreement.errors import UserError
from lesion_agreement.synthesis.maps import MapFormat
from lesion_agreement.synthesis.networks import Generator
from lesion_agreement.training.checkpoints import read_checkpoint


@dataclass(frozen=True)
class Training:
    form: MapFormat
    data_keys: dict[str, Any]  # the `data.*` keys that split its data and set the working sizes
    held_out: bool
    seen: Fingerprints

    def facts(self) -> dict[str, Any]:
        """For the checkpoint's description."""
        seen = torch.from_numpy(self.seen.packed())
        return {
            "form": self.form.model_dump(),
            "data": self.data_keys,
            "held_out": self.held_out,
            "seen": seen,
        }


def load_generator(checkpoint: Path) -> tuple[Generator, Training]:
    contents = read_checkpoint(checkpoint)
    facts = contents.get("description", {})
    if (task := facts.get("task")) != "synthesis":
        found = f"a network of task={task}" if task else "no finished network"
        raise UserError(f"{checkpoint} holds {found}. Give the best.ckpt of a run with task=synthesis.")
    generator = Generator(**facts["network"])
    generator.load_state_dict(contents["state_dict"])
    seen = Fingerprints.unpacked(facts["seen"].numpy())
    return generator.eval(), Training(MapFormat(**facts["form"]), facts["data"], facts["held_out"], seen)
