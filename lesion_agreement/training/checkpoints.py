"""Checkpoint files: written in one step, versioned, and read without executing code."""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, refuse_newer
from lesion_agreement.io.atomic import replacing
from lesion_agreement.runs.folder import RunFolder

FORMAT_VERSION = 2

Network = TypeVar("Network", bound=torch.nn.Module)


class DamagedCheckpointError(UserError):
    """The file is missing, cut short or no checkpoint of ours."""


def write_checkpoint(path: Path, contents: dict[str, Any], identity: str = "") -> None:
    """`identity` is for `checkpoint_identity`, where the same weights are written again."""
    with replacing(path) as partial:
        try:
            with partial.open("wb") as file:
                torch.save({**contents, "format_version": FORMAT_VERSION}, file)
        except RuntimeError as error:
            if isinstance(error.__context__, OSError):  # torch calls a full disk an "unexpected pos"
                raise error.__context__ from None
            raise
        if identity:
            with zipfile.ZipFile(partial, "a") as archive:
                archive.comment = identity.encode()


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
        version = contents["format_version"]
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
        raise DamagedCheckpointError(
            f"{path} is missing, damaged or not a checkpoint of this tool."
        ) from error
    refuse_newer(path, version, FORMAT_VERSION)
    return contents


def as_tensor(seen: Seen) -> torch.Tensor:
    return torch.frombuffer(bytearray(seen.to_bytes()), dtype=torch.uint8)


class Checkpoint:
    """A `best.ckpt`, read once for all that it says."""

    def __init__(self, path: Path) -> None:
        self.path, self.contents = path, read_checkpoint(path)
        self.description: dict[str, Any] = self.contents.get("description", {})
        self.task: str = self.description.get("task", "none")

    def give_up_weights(self) -> dict[str, torch.Tensor]:
        """Return them and keep no copy, so a second call reads the file again."""
        return self.contents.pop("state_dict", None) or read_checkpoint(self.path)["state_dict"]

    def network(self, kind: Callable[..., Network]) -> Network:
        """Build the network from its description. Nothing is downloaded."""
        network = kind(**self.description["network"])
        network.load_state_dict(self.give_up_weights())
        return network.eval()

    def seen(self) -> Seen:
        """List the images that the model has seen.

        In version 1 only a generator has a record. For the others, the run's folder has the images' names.
        """
        if (stored := self.contents.get("seen", self.description.get("seen"))) is not None:
            return Seen.from_bytes(stored.numpy(), self.path)
        if not (run := RunFolder(self.path.parent)).table_path("split").is_file():
            return Seen(complete=False)
        return Seen.by_name(run.read_table("split").query("selected"))

    def seen_by_mask_models(self) -> Seen:
        """List what the models saw that predicted a generator's masks. Version 1 did not record it."""
        stored = self.description.get("mask_models")
        return Seen(complete=False) if stored is None else Seen.from_bytes(stored.numpy(), self.path)
