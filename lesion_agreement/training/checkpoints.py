"""Checkpoint files: written in one step, versioned, and read without executing code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import replacing
from lesion_agreement.io.format_versions import refuse_newer

FORMAT_VERSION = 1


class DamagedCheckpointError(UserError):
    """The file is missing, cut short or no checkpoint of ours."""


def write_checkpoint(path: Path, contents: dict[str, Any]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        try:
            torch.save({**contents, "format_version": FORMAT_VERSION}, file)
        except RuntimeError as error:
            if isinstance(error.__context__, OSError):  # torch calls a full disk an "unexpected pos"
                raise error.__context__ from None
            raise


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
