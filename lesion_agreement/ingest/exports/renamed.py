"""Finds an export's images though a tool has renamed them, in the export or on the disk."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import File, contents_keys, file_name, id_of, match_key
from lesion_agreement.ingest.names import split_of
from lesion_agreement.ingest.namesakes import PictureIndex

# Label Studio puts the first before an upload's name, and the second before a file that it exports.
_PREFIX = re.compile(r"^[0-9a-f]{8}(?:-|__)(?=.)")
_PREFIXES = re.compile(r"^(?:[0-9a-f]{8}(?:-|__)(?=.))*")
REPEAT = re.compile(r"(?P<original>.+)_(?P<number>[1-9]\d?)")  # CVAT's name for a project's second `a`


class ExportedPictures:
    def __init__(self, pictures: Sequence[File]) -> None:
        self._pictures = pictures

    @cached_property
    def index(self) -> PictureIndex:
        return PictureIndex(self._pictures)

    @cached_property
    def _as_uploaded(self) -> PictureIndex:
        return PictureIndex([file._replace(stem=_uploaded(file.stem)) for file in self._pictures])

    def has(self, stem: str) -> bool:
        return match_key(_uploaded(stem)) in self._as_uploaded.by_stem

    def find(self, names: Sequence[str], named_in: str) -> File | None:
        """The picture under one of the `names` as it is written, or else as it was before its upload."""
        as_written = (self.index.find(name, named_in) for name in names)
        return next(filter(None, chain(as_written, *(self._renamed(name, named_in) for name in names))), None)

    def _renamed(self, written: str, named_in: str) -> Iterator[File | None]:
        name = file_name(written)
        folder, stem = written.removesuffix(name), id_of(name)
        while _PREFIX.match(name):
            name = _PREFIX.sub("", name)
            yield self.index.find(folder + name, named_in)
        found = self._as_uploaded.find(folder + _uploaded(stem) + name.removeprefix(id_of(name)), named_in)
        # Two dates or serial numbers look like upload prefixes, but name two images.
        if found and len({start for start in (stem[:8], id_of(found.path)[:8]) if start.isdigit()}) < 2:
            yield found

    def renamed_copies(self) -> dict[str, tuple[str, str]]:
        """By path, the one id and file for equal files whose names differ only by a tool's renaming."""
        ids: dict[str, tuple[str, str]] = {}
        for original, files in grouped(self._pictures, self._original).items():
            if len({file.stem for file in files}) > 1:
                contents = contents_keys(file.path for file in files)
                # A copy in another split stays apart, for the search for leaks.
                kinds = {file.path: (contents[file.path], split_of(file.folders)) for file in files}
                for paths in grouped(kinds, kinds.get).values():
                    if len(set(map(id_of, paths))) > 1:
                        ids |= dict.fromkeys(paths, (original, paths[0]))
        return ids

    def _original(self, file: File) -> str:
        stem = _PREFIXES.sub("", id_of(file.path))
        repeat = REPEAT.fullmatch(stem)
        return repeat["original"] if repeat and match_key(repeat["original"]) in self.index.by_stem else stem


def id_without_image(written: str) -> str:
    """The id under which another root may hold the image. A prefix of digits alone may be a date."""
    stem = id_of(written)
    return stem if stem[:8].isdigit() else _PREFIXES.sub("", stem)


def _uploaded(stem: str) -> str:
    """Without prefixes, and with only the characters that Django keeps of an uploaded file's name."""
    return re.sub(r"[^-\w.]", "", _PREFIXES.sub("", id_of(stem)).strip().replace(" ", "_"))
