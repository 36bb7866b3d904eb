"""Cached results whose size varies with the image, and which therefore have a file each."""

from collections.abc import Callable
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import write_bytes

VERSION = 1  # raise it whenever the same name would get other contents


def derived_folder(cache_dir: Path, kind: str) -> Path:
    return cache_dir / f"files-v{VERSION}" / kind


def derived_file(cache_dir: Path, kind: str, name: str, make: Callable[[], bytes]) -> Path:
    """The path of a cached file, written first if it is missing. `name` says all that it depends on."""
    path = derived_folder(cache_dir, kind) / name
    if not path.is_file():
        write_derived(path, make())
    return path


def write_derived(path: Path, contents: bytes) -> None:
    try:
        write_bytes(path, contents)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Make room there, or set cache_dir to another folder."
        ) from error
