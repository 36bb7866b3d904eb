"""The files under a folder. Paths are strings here: a Path for each of 100,000 files costs seconds."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.outputs import own_entries

logger = logging.getLogger(__name__)

JPEG_EXTENSIONS = frozenset({"jpg", "jpeg"})
PICTURE_EXTENSIONS = JPEG_EXTENSIONS | {"png", "bmp", "tif", "tiff", "gif", "webp"}
TABLE_EXTENSIONS = frozenset({"csv", "tsv"})
_LITTER = frozenset({"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "__pycache__"})

Folders = tuple[str, ...]


class File(NamedTuple):
    path: str
    root: str
    folders: Folders  # from the root down
    stem: str
    extension: str  # lower case, without the dot


@dataclass
class Listing:
    pictures: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)

    def wrappers(self) -> int:
        """How many folders hold everything. They are the data set's, even one called melanoma_prediction."""
        return len(os.path.commonprefix([file.folders for file in self.pictures]))  # noqa: RUF071

    def describe(self) -> str:
        """What is there, a line per folder, for a message."""
        by_folder: dict[str, list[File]] = {}
        for file in self.pictures + self.others:
            by_folder.setdefault(file.path.rpartition(os.sep)[0], []).append(file)
        lines = []
        for folder, files in sorted(by_folder.items(), key=lambda item: -len(item[1]))[:8]:
            kinds = Counter(file.extension for file in files).most_common(4)
            counts = ", ".join(f"{count} .{extension}" for extension, count in kinds)
            lines.append(f"  {folder}: {counts} ({some_of((file_name(file.path) for file in files), 2)})")
        if len(by_folder) > len(lines):
            lines.append(f"  and {len(by_folder) - len(lines)} more folders")
        return "\n".join(lines) or "  no files"


def scan(root: Path, deep: bool = True) -> Listing:
    """Every file under `root`, in name order, without hidden files and what file managers leave."""
    listing = Listing()

    def visit(folder: str, folders: Folders, above: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in above:  # a link back up
            return
        try:
            with os.scandir(folder) as entries:
                found = sorted((entry.name, entry.path, entry.is_dir()) for entry in entries)
        except OSError as error:
            raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
        own = own_entries(folder, {name for name, _, _ in found}) if folders else {}
        skipped = _LITTER | {
            name for name, command in own.items() if command not in ("download", "synthesize")
        }
        if not folders:
            skipped |= {"figures", "examples", "probabilities", "consensus"} & {
                *own_entries(folder, {name for name, _, _ in found})
            }
        for name, path, is_folder in found:
            if name.startswith((".", "~$")) or name in skipped:
                continue
            if not is_folder:
                file = File(path, root_text, folders, *split_extension(name))
                (listing.pictures if file.extension in PICTURE_EXTENSIONS else listing.others).append(file)
            elif deep:
                visit(path, (*folders, name), above | {real})

    root_text = str(root)
    visit(root_text, (), frozenset())
    return listing


def joined(listings: Iterable[Listing]) -> Listing:
    """Several roots as if they were the folders of one."""
    whole = Listing()
    for listing in listings:
        for target, files in (whole.pictures, listing.pictures), (whole.others, listing.others):
            target += [file._replace(folders=(file_name(file.root), *file.folders)) for file in files]
    return whole


def path_parts(written: str) -> list[str]:
    """Of a path from any system."""
    return written.replace("\\", "/").split("/")


def file_name(written: str) -> str:
    return path_parts(written)[-1]


def split_extension(name: str) -> tuple[str, str]:
    stem, dot, extension = name.rpartition(".")
    return (stem, extension.lower()) if dot else (name, "")


def id_of(written: str) -> str:
    """The id in an image's path or file name. An id that has no extension keeps its dots."""
    name = unicodedata.normalize("NFC", file_name(written))
    stem, extension = split_extension(name)
    return stem if extension in PICTURE_EXTENSIONS else name


def match_key(name: str) -> str:
    """Names match across letter case, and across the two ways in which systems store accents."""
    return unicodedata.normalize("NFC", name).casefold()


def by_stem(files: Iterable[File]) -> dict[str, list[File]]:
    found: dict[str, list[File]] = {}
    for file in files:
        found.setdefault(match_key(file.stem), []).append(file)
    return found
