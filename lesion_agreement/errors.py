"""The error that commands print as a short message, without a traceback."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

MISSHAPEN = ValueError, TypeError, LookupError, AttributeError  # what reading unexpected contents raises
_BROKEN_ARCHIVE = BadZipFile, zlib.error, EOFError, RuntimeError


class UserError(Exception):
    """Something that the user can fix. The message gives the value found and the way out."""


def some_of(items: Iterable[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items for a message, such as `a, b, c and 12 more`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def if_damaged(message: str) -> Iterator[None]:
    """Stop with this message if the block cannot make sense of a file that we stored."""
    try:
        yield
    except (FileNotFoundError, *MISSHAPEN, *_BROKEN_ARCHIVE) as error:
        raise UserError(message) from error


def refuse_newer(path: Path, version: int, readable: int) -> None:
    """Stop if a stored file is from a later release."""
    if version > readable:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {readable}. "
            "Upgrade lesion_agreement."
        )
