"""Finds the picture that a mask, a list, a table or an export means, also where several share its name.

Thousands may share one (`patient_*/1.jpg`), so no file is compared with all the others.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.layouts import IMAGE_NAMES
from lesion_agreement.ingest.listing import File, contents_keys, id_of, match_key, path_parts
from lesion_agreement.ingest.names import CHALLENGE_FOLDER, Folders, own_name, split_of
from lesion_agreement.ingest.search import HOW_TO_WRITE, Row


def by_id(pictures: Sequence[File]) -> dict[str, list[File]]:
    """The pictures by their stems, and by the shorter ids that their masks or a table may use."""
    shorter = grouped(pictures, lambda file: match_key(IMAGE_NAMES.first(file.stem)[1]["id"]))
    return shorter | grouped(pictures, lambda file: match_key(file.stem))


class PictureIndex:
    """Of equal files under one name, such as each annotator's copy, it always gives the first.

    A copy in another split stays apart, so that the search for leaks sees it.
    """

    def __init__(self, pictures: Sequence[File]) -> None:
        self.by_stem = by_id(pictures)
        # The namesakes under the ways in which they can be told apart, in dictionaries as ordered sets.
        self._by_place: dict[tuple[str, str, Folders], dict[File, None]] = defaultdict(dict)
        for stem, files in self.by_stem.items():
            if len(files) > 1:
                self.by_stem[stem] = self._add_namesakes(stem, files)

    @classmethod
    def of_rows(cls, rows: Iterable[Row]) -> "PictureIndex":
        """Of the rows' images under their ids. The path of a file that it gives is a row's key."""
        images = {row.key: row for row in rows}.values()
        return cls([File(row.key, row.root, row.folders, row.image_id, "") for row in images])

    def _add_namesakes(self, stem: str, files: list[File]) -> list[File]:
        contents = contents_keys(file.path for file in files)
        firsts: dict[object, File] = {}
        for file in files:
            first = firsts.setdefault((contents[file.path], split_of(file.folders)), file)
            folders = tuple(path_parts(file.path)[:-1])
            self._by_place[stem, "filed", _filing(file)][first] = None
            for depth in range(len(folders) + 1):
                self._by_place[stem, "ends", folders[depth:]][first] = None
                self._by_place[stem, "starts", folders[:depth]][first] = None
        return list(firsts.values())

    def has_folder(self, written: str) -> bool:
        """Whether one of several files with this name lies in the folder that is written before it."""
        folder = tuple(path_parts(written)[-2:-1])
        return bool(folder) and (match_key(id_of(written)), "ends", folder) in self._by_place

    def find(self, written: str, named_in: str) -> File | None:
        """The file that `named_in` names, wherever it was when that was written.

        Of several, it takes those whose folders end as written, and of these the nearest to `named_in`.
        """
        stem = match_key(id_of(written))
        if len(found := self.by_stem.get(stem, [])) < 2:
            return found[0] if found else None
        *folders, name = path_parts(written)
        origin = path_parts(named_in)[:-1]
        endings = (self._at(stem, "ends", folders[start:]) for start in range(len(folders) + 1))
        ending = next(filter(None, endings))
        around = (self._at(stem, "starts", origin[:depth]) for depth in range(len(origin), 0, -1))
        nearest = next(filter(None, (ending.keys() & each.keys() for each in around)), set(ending))
        exact = [file for file in nearest if file.path.endswith(name)]
        return _only(exact or list(nearest), f"{named_in} names {written}, which")

    def image_of(self, mask: File, id: str) -> File | None:
        """Of several, it takes the one that is filed like the mask, but for a level of annotators."""
        stem = match_key(id) if match_key(id) in self.by_stem else match_key(id_of(id))  # a.jpg.png
        found = self.by_stem.get(stem, [])
        if len(found) > 1:
            filing = _filing(mask)
            shorter = [filing[:level] + filing[level + 1 :] for level in reversed(range(len(filing)))]
            alike = (self._at(stem, "filed", place) for place in [filing, *shorter])
            found = list(next(filter(None, alike), found))
        if split := split_of(mask.folders):
            found = [file for file in found if split_of(file.folders) in ("", split)]
        exact = [file for file in found if file.stem == id]
        return _only(exact or found, f"The image of {mask.path}") if found else None

    def _at(self, stem: str, way: str, folders: Sequence[str]) -> dict[File, None]:
        return self._by_place.get((stem, way, tuple(folders)), {})


def _only(files: Sequence[File], what: str) -> File:
    if len(files) > 1:
        raise UserError(
            f"{what} could be any of {some_of(sorted(file.path for file in files))}. "
            f"Keep one of them in the data folder.\n{HOW_TO_WRITE}"
        )
    return files[0]


def _filing(file: File) -> Folders:
    """A file's folders without the words for what they hold, which are the same for an image and its mask."""
    years = (match[1] for match in map(CHALLENGE_FOLDER.match, file.folders) if match)
    return tuple(dict.fromkeys(filter(None, (*map(own_name, file.folders), *years, split_of(file.folders)))))
