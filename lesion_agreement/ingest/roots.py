"""Decides what each root is, and gathers the tables in, beside and among the roots."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest import names
from lesion_agreement.ingest.exports.recognise import EXPORT_EXTENSIONS
from lesion_agreement.ingest.listing import (
    TABLE_EXTENSIONS,
    File,
    Listing,
    id_of,
    is_picture,
    match_key,
    scan_data,
    split_extension,
)
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.tables.columns import ISIC_LEVELS, KNOWN_COLUMNS, Place, Source
from lesion_agreement.ingest.tables.manifests import MANIFEST, is_list, listed_files, read_manifest
from lesion_agreement.io.tables import Table, bare_name, peek_columns, read_any_tables, read_text

_PH2 = "ph2_dataset.txt"
_PH2_ROW = re.compile(r"\|\|\s*(IMD\d+)\s*\|\|[^|]*\|\|\s*([012])\s*\|\|")  # name, histology, diagnosis
_PH2_DIAGNOSES = {"0": "common nevus", "1": "atypical nevus", "2": "melanoma"}
_PREDICTION_WORDS = {"submission", "predictions", "preds"}
_KNOWN_NAMES = frozenset(map(bare_name, KNOWN_COLUMNS))


class Roots:
    """The roots by kind. `others` are those of the command's other data sets."""

    def __init__(self, paths: Sequence[Path], others: Sequence[Path], search: Search) -> None:
        self.paths, self.search = paths, search
        self.folders: dict[Path, Listing] = {}
        self.sources: list[Source] = []  # manifests and other tables
        self.lists: list[Path] = []
        self.exports: list[Path] = []
        self.described: tuple[str, ...] = ()  # the folders that a manifest.csv stands for, ending in a slash
        self.other_pictures: list[File] = []
        self._ids: set[str] = set()
        self._seen = set(paths)

        self._scan(path for path in paths if path.is_dir())
        self.has_folders = bool(self.folders)
        for path in (path for path in paths if not path.is_dir()):
            self._add_file(path)
        if not self.has_folders:  # a file that only names pictures finds them in its own folder
            tables = [] if self.manifests or not search.need_images else [each.path for each in self.sources]
            named = *self.lists, *self.exports, *tables
            self._scan(path.parents[path.parent.name == "annotations"] for path in named)
        for folder, listing in self.folders.items():
            found = self._tables(listing, Place.INSIDE, str(folder))
            for source in sorted(found, key=lambda each: (len(each.path.parts), each.path.stem != MANIFEST)):
                self._add_inside(source)
        around = _surroundings(paths)
        for folder in around:
            self.sources += self._tables_beside(folder, Place.BESIDE)
        shared = {path.parent for path in paths} & {path.parent for path in others}
        self._add_other_sets(others, sorted(shared.difference(around)))

    @property
    def manifests(self) -> list[Source]:
        return [source for source in self.sources if source.place == Place.MANIFEST]

    def is_id(self, cell: str) -> bool:
        """Whether a text names one of the pictures."""
        return match_key(id_of(cell)) in self._ids and bare_name(cell) not in _KNOWN_NAMES

    def _scan(self, folders: Iterable[Path]) -> None:
        """Among several roots, a folder's own name may tell a split, a patient or an annotator."""
        folders = list(dict.fromkeys(folders))
        for folder in folders:
            listing = self.folders[folder] = scan_data(folder, ignores=self.search.settings.ignores)
            self.search.passed_over += listing.passed_over
            self._ids |= {match_key(file.stem) for file in listing.pictures}
            if len(folders) > 1 or (self.paths[1:] and names.split_in(folder.name)):
                above = folder.relative_to(os.path.commonpath([each.parent for each in folders])).parts
                for files in listing.pictures, listing.others:
                    files[:] = [file._replace(folders=(*above, *file.folders)) for file in files]

    def _read(self, path: Path, place: Place, root: str = "") -> list[Source]:
        settings = self.search.settings
        known = KNOWN_COLUMNS | {name.lower() for _, stated in settings.columns for name in stated}

        def is_data(cell: str) -> bool:
            is_listed = path.suffix.lower() == ".txt" and any(map(str.isdigit, cell))
            return is_listed or is_picture(cell) or self.is_id(cell)

        tables = [_read_ph2(path)] if path.name.lower() == _PH2 else read_any_tables(path, known, is_data)
        return [Source(table, place, settings, root) for table in tables]

    def _add_file(self, path: Path) -> None:
        extension = split_extension(path.name)[1]
        if extension in EXPORT_EXTENSIONS and (extension != "zip" or "roi" in path.stem.lower()):
            self.exports.append(path)
        elif extension not in TABLE_EXTENSIONS | {"txt"}:
            raise UserError(
                f"{path} is not a folder, a table, a list or an annotation tool's export. "
                "Unpack an archive first, and save a spreadsheet as .xlsx or CSV."
            )
        elif is_list(path) or (extension == "txt" and not _has_header(path)):
            self.lists.append(path)
        else:
            for source in self._read(path, Place.GIVEN):
                self._add(source, is_manifest=source.lists_masks or self._lists_own_images(source))

    def _add(self, source: Source, is_manifest: bool) -> None:
        self.sources.append(source)
        if is_manifest:
            read_manifest(source, self.search)
            self._ids |= {match_key(name) for row in source.rows for name in (row.image_id, id_of(row.image))}

    def _lists_own_images(self, source: Source) -> bool:
        """Whether its cells are the paths of images that no given folder holds."""
        inside = tuple(f"{folder}{os.sep}" for folder in self.folders)
        paths = (path for path in listed_files(source) if not path.startswith(inside))
        masks_lie_around_it = self.search.needs_masks and not self.folders
        return not masks_lie_around_it and any(map(os.path.isfile, paths))

    def _add_inside(self, source: Source) -> None:
        """`manifest.csv` stands for its folder. Any other table only tells of the files that it names."""
        is_listing = _is_manifest(source) or bool(not self.search.needs_masks and listed_files(source))
        is_whole = is_listing and source.path.stem.lower() == MANIFEST
        if source.path.stem.lower() == MANIFEST and not source.table.columns:
            raise UserError(f"{source.path} is empty. Write it again, or delete it to read the folder alone.")
        is_overruled = str(source.path).startswith(self.described) or self.lists or self.exports
        if _is_manifest(source) and (is_overruled or not self.has_folders):
            self.search.passed_over[f"{source.path.name}, another list of files"] += 1
        else:
            self._add(source, is_manifest=is_whole)
            self.described += (f"{source.path.parent}{os.sep}",) if is_whole else ()

    def _tables(self, listing: Listing, place: Place, root: str = "") -> Iterator[Source]:
        """Those that are neither decisions nor predictions. One that cannot be read may name the images."""
        for file in listing.others:
            if file.extension not in {"txt", *TABLE_EXTENSIONS} or (path := Path(file.path)) in self._seen:
                continue
            self._seen.add(path)
            try:
                is_table = file.extension != "txt" or self._is_table(file)
                found = self._read(path, place, root) if is_table else []
            except UserError as error:
                if place == Place.INSIDE and self.has_folders:
                    self.search.table_questions.add(str(error), self.search.passing_over(path))
                continue
            for source in found:
                holds_decisions = {"image_id", "mask", "decision"} <= set(source.table.columns)
                has_cases = source.with_roles("patient", "lesion", "split")
                is_submission = names.has_word(path.stem, _PREDICTION_WORDS) and not has_cases
                if holds_decisions or is_submission or self.search.is_predicted(file.path):
                    self.search.passed_over[f"{path.name}, which holds decisions or predictions"] += 1
                else:
                    yield source

    def _is_table(self, text: File) -> bool:
        """Whether a text file lists a split, as `test.txt` does, has a header, or mostly names images."""
        if "labels" in text.folders or match_key(text.stem) in self._ids or is_list(Path(text.path)):
            return False
        lines = list(filter(str.strip, read_text(Path(text.path)).splitlines()[:100]))
        rows = (cells for line in lines if len(cells := re.split(r"[,;\t|]", line)) > 1)
        n_naming = sum(any(self.is_id(cell.strip()) and not cell.isdigit() for cell in row) for row in rows)
        return bool(names.split_in(text.stem)) or 2 * n_naming > len(lines) or _has_header(Path(text.path), 2)

    def _tables_beside(self, folder: Path, place: Place) -> list[Source]:
        """A manifest beside folders tells of their images. One beside a manifest is another data set."""
        found = self._tables(scan_data(folder, False, self.search.settings.ignores), place)
        return [source for source in found if self.has_folders or not _is_manifest(source)]

    def _add_other_sets(self, paths: Sequence[Path], parents: Sequence[Path]) -> None:
        """Their tables, and those beside them and us, may name our images by ids that theirs do not have."""
        listings = [scan_data(path, ignores=self.search.settings.ignores) for path in paths if path.is_dir()]
        given = [File(str(path), "", (), *split_extension(path.name)) for path in paths if path.is_file()]
        self.other_pictures = [file for listing in listings for file in listing.pictures]
        self.search.other_ids |= {match_key(file.stem) for file in self.other_pictures}
        for listing in *listings, Listing(others=given):
            for source in self._tables(listing, Place.OTHER_SET):
                if _is_manifest(source):
                    self.search.other_ids |= {match_key(id_of(path)) for path in listed_files(source)}
                else:
                    self.sources.append(source)
        for folder in parents:
            self.sources += self._tables_beside(folder, Place.OTHER_SET)

    def refuse_idle_patterns(self) -> None:
        """A mistyped pattern must not leave the matter to a guess. It may be for another data set, though."""
        pictures = [file for each in self.folders.values() for file in each.pictures] + self.other_pictures
        for pattern in *self.search.images, *self.search.masks:
            if not any(map(pattern.match, pictures)):
                examples = (file.path[len(file.root) + 1 :] for file in pictures[:: len(pictures) // 3 + 1])
                raise UserError(
                    f"{pattern.key}={pattern.text} fits no picture. A pattern is a path from the root "
                    f"folder, where there are pictures such as {some_of(examples) or 'none'}."
                )


def _has_header(path: Path, least_columns: int = 1) -> bool:
    return path.name.lower() == _PH2 or len(peek_columns(path, KNOWN_COLUMNS)) >= least_columns


def _is_manifest(source: Source) -> bool:
    return source.lists_masks and bool(source.with_roles("image", "id"))


def _surroundings(paths: Sequence[Path]) -> list[Path]:
    """The folders around a file, around several roots, and around a part such as `train/images`."""
    parents = Counter(path.parent for path in paths)
    found: dict[Path, None] = {}
    for path in paths:
        is_part = path.is_file() or parents[path.parent] > 1
        while path != path.parent and (is_part or names.role_of((path.name,)) or names.split_in(path.name)):
            path, is_part = path.parent, False
            found[path] = None
    return sorted(found)


def _read_ph2(path: Path) -> Table:
    lines = enumerate(map(_PH2_ROW.match, read_text(path).splitlines()), start=1)
    rows = {at: {"name": match[1], ISIC_LEVELS[0]: _PH2_DIAGNOSES[match[2]]} for at, match in lines if match}
    return Table(path, ["name", ISIC_LEVELS[0]], rows, {"name": "Name", ISIC_LEVELS[0]: "Clinical Diagnosis"})
