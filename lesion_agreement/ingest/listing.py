"""The files under a folder. Paths are strings here: a Path for each of 100,000 files costs seconds."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.names import Folders, split_in
from lesion_agreement.io.ledger import MARKERS, writers

JPEG_EXTENSIONS = frozenset({"jpg", "jpeg", "jfif"})
PICTURE_EXTENSIONS = JPEG_EXTENSIONS | {"png", "bmp", "tif", "tiff", "gif", "webp", "heic", "heif", "avif"}
TABLE_EXTENSIONS = frozenset({"csv", "tsv", "xlsx"})
_LITTER = frozenset({"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "__pycache__"})
_OURS = "what this tool wrote"


class File(NamedTuple):
    path: str
    root: str
    folders: Folders  # from the root down. Among several roots, they start with the root's own name.
    stem: str
    extension: str  # lower case, without the dot

    @property
    def is_jpeg(self) -> bool:
        return self.extension in JPEG_EXTENSIONS


@dataclass
class Listing:
    pictures: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # files and folders, by the reason

    def add(self, file: File) -> None:
        (self.pictures if file.extension in PICTURE_EXTENSIONS else self.others).append(file)

    def describe(self) -> str:
        """What is there, a line for each folder and format, for a message."""
        kinds = grouped(self.pictures + self.others, lambda file: (Path(file.path).parent, file.extension))
        lines = (
            f"  {folder}: {len(files)} .{extension} ({some_of((file_name(file.path) for file in files), 2)})"
            for (folder, extension), files in sorted(kinds.items(), key=lambda item: -len(item[1]))
        )
        return some_of(lines, 8, "\n") or "  no files"


def scan(root: Path, deep: bool = True) -> Listing:
    """Every file under `root`, in name order, without hidden files, litter, and our results in subfolders."""
    listing, ours = _walk(root, deep, None)
    return Listing(sorted(listing.pictures + ours.pictures), sorted(listing.others + ours.others))


def scan_data(root: Path, deep: bool = True, ignores: Callable[[str], bool] | None = None) -> Listing:
    """As `scan`, but beside other pictures, all that counts of our own is the masks predicted into `root`."""
    listing, ours = _walk(root, deep, ignores)
    at_the_top = [file for file in ours.pictures if not file.folders]
    if listing.pictures or not deep:
        drafts = [file for file in at_the_top if file.stem.endswith("_segmentation")]
        listing.pictures += drafts
        listing.passed_over[_OURS] += len(ours.pictures) + len(ours.others) - len(drafts)
    else:
        listing.pictures = at_the_top or ours.pictures
        listing.others += ours.others
    return listing


def _walk(root: Path, deep: bool, ignores: Callable[[str], bool] | None) -> tuple[Listing, Listing]:
    """The user's files, and those that we wrote with the root, or its parent, as the output folder."""
    listing, ours, top, real = Listing(), Listing(), str(root), root.resolve()
    written = writers(os.path.dirname(top)) | writers(top)  # noqa: PTH120
    of_root, further_down = {path for path in written if written[path] != "download"}, set[str]()
    # A stack, because folders may lie deeper than Python recurses.
    stack: list[tuple[str, Folders, tuple[object, ...]]] = [(top, (), ())]
    while stack:
        folder, folders, above = stack.pop()
        try:
            stat = os.stat(folder)  # noqa: PTH116
            if (identity := (stat.st_dev, stat.st_ino)) in above:  # a link back up
                continue
            with os.scandir(folder) as entries:
                found = sorted((entry.name, entry.path, entry.is_dir()) for entry in entries)
        except OSError as error:
            raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
        if folders and not MARKERS.isdisjoint(name for name, _, _ in found):
            further_down.update(writers(folder))
        below = []
        for name, path, is_folder in found:
            if name.startswith((".", "~$")) or name in _LITTER:
                continue
            if path in further_down or (ignores and ignores(path)):
                listing.passed_over[_OURS if path in further_down else "data.ignore"] += 1
            elif not is_folder:
                (ours if path in of_root else listing).add(File(path, top, folders, *split_extension(name)))
            # A link such as `latest` is another name of a folder, but one called `test` says more.
            elif (at := Path(path)).is_symlink() and at.resolve().is_relative_to(real) and not split_in(name):
                listing.passed_over["links to folders that are read anyway"] += 1
            elif deep and path not in of_root:
                below.append((path, (*folders, name), (*above, identity)))
        stack += reversed(below)
    return listing, ours


def contents_keys(paths: Iterable[str]) -> dict[str, object]:
    """Keys that are equal for copies. Only files of equal size are read; an unreadable one is unique."""
    keys: dict[str, object] = {path: path for path in paths}
    files = filter(os.path.isfile, keys) if len(keys) > 1 else ()
    for size, alike in grouped(files, os.path.getsize).items():
        for path in alike if size and len(alike) > 1 else ():
            with suppress(OSError), Path(path).open("rb") as file:
                keys[path] = hashlib.file_digest(file, "sha256").digest()
    return keys


def are_copies(*paths: str) -> bool:
    return len(set(contents_keys(paths).values())) == 1


def shared_depth(places: Iterable[Folders]) -> int:
    """How many folders all places start with."""
    return len(os.path.commonprefix(list(set(places))))  # noqa: RUF071


def path_parts(written: str) -> list[str]:
    """The parts of a path from any system."""
    return written.replace("\\", "/").split("/")


def file_name(written: str) -> str:
    return written.rpartition("/")[2].rpartition("\\")[2]


def split_extension(name: str) -> tuple[str, str]:
    stem, dot, extension = name.rpartition(".")
    return (stem, extension.lower()) if dot else (name, "")


def is_picture(written: str) -> bool:
    return split_extension(written)[1] in PICTURE_EXTENSIONS


def id_of(written: str) -> str:
    """The id in an image's path or file name. An id that has no extension keeps its dots."""
    name = unicodedata.normalize("NFC", file_name(written))
    stem, extension = split_extension(name)
    return stem if extension in PICTURE_EXTENSIONS else name


def match_key(name: str) -> str:
    """Names match across letter case, and across the two ways in which systems store accents."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()
