"""Unpacking a zip file into one folder and nowhere else."""

import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile

from lesion_agreement.errors import UserError
from lesion_agreement.io.atomic import replacing
from lesion_agreement.progress import Progress


def files_in(archive: Path) -> dict[str, Path]:
    """Each file's name in the archive, and its relative path without the folder that holds them all."""
    with _opened(archive) as zipped:
        names = [name for name in zipped.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
    # Windows' rules are the stricter ones: both kinds of slash, and drives.
    paths = {name: PureWindowsPath(name) for name in names}
    for name, path in paths.items():
        if path.anchor or ".." in path.parts or not path.parts:
            raise UserError(
                f"{archive} holds {name!r}, which points outside its folder. Nothing was unpacked."
            )
    tops = {path.parts[0] if len(path.parts) > 1 else "" for path in paths.values()}
    has_one_folder = len(tops) == 1 and "" not in tops
    return {name: Path(*path.parts[has_one_folder:]) for name, path in paths.items()}


def unpack(archive: Path, files: Mapping[str, Path], folder: Path) -> None:
    """Write those of `files` that `folder` lacks, each checked against its CRC and never as a link."""
    missing = {name: folder / path for name, path in files.items() if not (folder / path).exists()}
    folder.mkdir(parents=True, exist_ok=True)
    with _opened(archive) as zipped:
        needed, free = sum(zipped.getinfo(name).file_size for name in missing), shutil.disk_usage(folder).free
        if needed > free:
            raise UserError(
                f"Unpacking {archive.name} needs {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB "
                "free. Make room and run the same command again."
            )
        for name, path in Progress(missing.items(), f"Unpacking {archive.name}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial, zipped.open(name) as source, partial.open("wb") as target:
                shutil.copyfileobj(source, target)


@contextmanager
def _opened(archive: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(archive) as zipped:
            yield zipped
    except (BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise UserError(
            f"{archive.name} is damaged ({error}) and was deleted. Run the command again to fetch it anew."
        ) from error
