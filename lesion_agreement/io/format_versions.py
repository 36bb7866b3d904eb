"""The check that a stored file is not from a later release."""

from pathlib import Path

from lesion_agreement.errors import UserError


def refuse_newer(path: Path, version: int, readable: int) -> None:
    if version > readable:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {readable}. "
            "Upgrade lesion_agreement."
        )
