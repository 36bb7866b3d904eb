"""Checkpoint files: written in one step, versioned, and read without executing code."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from lesion_agreement.data.splits.seen import Seen
from lesion_agreement.errors import UserError, refuse_newer
from lesion_agreement.io.atomic import replacing
from lesion_agreement.runs.folder import RunFolder

FORMAT_VERSION = 2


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


def seen_by(checkpoint: Path) -> Seen:
    """List the images that the checkpoint's model has seen.

    In version 1 only a generator has a record. For the others, the run's folder has the images' names.
    """
    contents, run = read_checkpoint(checkpoint), RunFolder(checkpoint.parent)
    if (stored := contents.get("seen", contents.get("description", {}).get("seen"))) is not None:
        return Seen.from_bytes(stored.numpy(), checkpoint)
    if not run.table_path("split").is_file():
        return Seen(complete=False)
    return Seen.by_name(run.read_table("split").query("selected"))
