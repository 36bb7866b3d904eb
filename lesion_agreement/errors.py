"""The error that commands print as a short message, without a traceback."""

from collections.abc import Iterable
from pathlib import Path


class UserError(Exception):
    """Something that the user can fix. The message gives the value found and the way out."""


def some_of(items: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items for a message, such as `a, b, c and 12 more`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def refuse_newer(path: Path, version: int, readable: int) -> None:
    """Stop if a stored file is from a later release."""
    if version > readable:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {readable}. "
            "Upgrade lesion_agreement."
        )
