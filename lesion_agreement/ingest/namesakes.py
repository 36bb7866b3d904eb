"""Files that share a name: which are copies, and which one is meant.

Thousands may share one (`patient_*/1.jpg`), so no file is compared with all the others.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.layouts import IMAGE_NAMES
from lesion_agreement.ingest.listing import (
    File,
    Folders,
    id_of,
    match_key,
    path_parts,
    split_extension,
)
from lesion_agreement.ingest.names import challenge_of, own_name, split_of
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import HOW_TO_WRITE


def contents_keys(paths: Iterable[str]) -> dict[str, object]:
    """Keys that are equal for copies. Only files of equal size are read; an unreadable one is unique."""
    keys: dict[str, object] = {path: path for path in paths}
    if len(keys) < 2:
        return keys
    for size, alike in grouped(keys, _size).items():
        if size and len(alike) > 1:
            for path in alike:
                with suppress(OSError), Path(path).open("rb") as file:
                    keys[path] = hashlib.file_digest(file, "sha256").digest()
    return keys


def _size(path: str) -> int:
    try:
        return Path(path).stat().st_size
    except OSError:
        return 0


def are_copies(*paths: str) -> bool:
    return len(set(contents_keys(paths).values())) == 1


def image_files(rows: Iterable[Row]) -> list[File]:
    """The rows' images as a folder's listing has them, but named by their ids and found by their keys."""
    images = {row.key: row for row in rows}.values()
    return [
        File(row.key, row.root, row.folders, row.image_id, split_extension(row.image)[1]) for row in images
    ]


def by_id(pictures: Sequence[File]) -> dict[str, list[File]]:
    """By their stems, and by the shorter ids that their masks or a table may use."""
    shorter: dict[str, list[File]] = {}
    for file in pictures:
        if found := IMAGE_NAMES.first(file):
            shorter.setdefault(match_key(found[1]["id"]), []).append(file)
    return shorter | grouped(pictures, lambda file: match_key(file.stem))


class PictureIndex:
    """Finds the picture that a mask, a list or an export means."""

    def __init__(self, pictures: Sequence[File]) -> None:
        self.by_stem = by_id(pictures)
        self._first_copy: dict[str, File] = {}
        self._contents: dict[str, object] = {}
        self._by_place: dict[tuple[str, str, Folders], list[File]] = defaultdict(list)
        for stem, files in self.by_stem.items():
            if len(files) > 1:
                self._add_namesakes(stem, files)

    def _add_namesakes(self, stem: str, files: list[File]) -> None:
        contents = contents_keys(file.path for file in files)
        self._contents |= contents
        first: dict[object, File] = {}
        for file in files:
            key = contents[file.path], split_of(file.root, file.folders)
            self._first_copy[file.path] = first.setdefault(key, file)
            folders = tuple(path_parts(file.path)[:-1])
            self._by_place[stem, "filed", _filing(file)].append(file)
            for depth in range(len(folders) + 1):
                self._by_place[stem, "ends", folders[depth:]].append(file)
                self._by_place[stem, "starts", folders[:depth]].append(file)

    def are_copies(self, files: Sequence[File]) -> bool:
        return all(self._contents[file.path] == self._contents[files[0].path] for file in files)

    def has_folder(self, written: str) -> bool:
        """Whether one of several files with this name lies in the folder that is written before it."""
        folder = tuple(path_parts(written)[-2:-1])
        return bool(folder) and (match_key(id_of(written)), "ends", folder) in self._by_place

    def first_copy(self, file: File) -> File:
        """Annotators' folders often each hold a copy of an image. A copy in another split is not one."""
        return self._first_copy.get(file.path, file)

    def find(self, written: str, named_in: str) -> File | None:
        """The file that `named_in` names, wherever it was when that was written.

        Of several, those whose folders end as written, and of these the nearest to `named_in`.
        """
        stem = match_key(id_of(written))
        found = self.by_stem.get(stem, [])
        if len(found) < 2:
            return found[0] if found else None
        *folders, name = path_parts(written)
        endings = (tuple(folders[start:]) for start in range(len(folders)))
        ending = next((ending for ending in endings if (stem, "ends", ending) in self._by_place), ())
        found = self._by_place[stem, "ends", ending]
        origin = path_parts(named_in)[:-1]
        while origin and len(found) > 1:
            if near := self._below(stem, tuple(origin), ending):
                found = near
                break
            origin.pop()
        exact = [file for file in found if file.path.endswith(name)]
        return self._only(exact or found, f"{named_in} names {written}, which")

    def _below(self, stem: str, start: Folders, ending: Folders) -> list[File]:
        below = self._by_place.get((stem, "starts", start), [])
        return [file for file in below if tuple(path_parts(file.path)[-1 - len(ending) : -1]) == ending]

    def image_of(self, mask: File, id: str) -> File | None:
        """Of several, the one that is filed like the mask, but for a level that names the annotator."""
        stem = match_key(id) if match_key(id) in self.by_stem else match_key(id_of(id))  # a.jpg.png
        found = self.by_stem.get(stem, [])
        if len(found) > 1:
            filing = _filing(mask)
            shorter = [filing[:level] + filing[level + 1 :] for level in reversed(range(len(filing)))]
            alike = (self._by_place.get((stem, "filed", place)) for place in [filing, *shorter])
            found = next(filter(None, alike), found)
        if split := split_of(mask.root, mask.folders):
            found = [file for file in found if split_of(file.root, file.folders) in ("", split)]
        if len(found) < 2:
            return self.first_copy(found[0]) if found else None
        return self._only([file for file in found if file.stem == id] or found, f"The image of {mask.path}")

    def _only(self, files: Sequence[File], what: str) -> File:
        distinct = {self.first_copy(file) for file in files}
        if len(distinct) > 1:
            raise UserError(
                f"{what} could be any of {some_of(sorted(file.path for file in distinct))}. "
                f"Keep one of them in the data folder.\n{HOW_TO_WRITE}"
            )
        return distinct.pop()


def _filing(file: File) -> Folders:
    """A file's folders without the words for what they hold, which are the same for an image and its mask."""
    own = (*map(own_name, file.folders), challenge_of(file.root, file.folders))
    return tuple(dict.fromkeys(filter(None, (*own, split_of(file.root, file.folders)))))
