"""Decides what each root is, and gathers the tables in, beside and among the roots."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest import names
from lesion_agreement.ingest.exports.recognise import EXPORT_EXTENSIONS
from lesion_agreement.ingest.listing import (
    TABLE_EXTENSIONS,
    File,
    Listing,
    id_of,
    match_key,
    scan_data,
    split_extension,
)
from lesion_agreement.ingest.search import Search, Unexplained
from lesion_agreement.ingest.tables.columns import (
    KNOWN_COLUMNS,
    NAME_COLUMNS,
    VOCABULARY,
    Columns,
    is_picture,
)
from lesion_agreement.ingest.tables.diagnoses import PH2_TABLE, read_ph2
from lesion_agreement.ingest.tables.lists import IMA_COLUMNS, is_list
from lesion_agreement.ingest.tables.manifests import listed_files, lists_truth
from lesion_agreement.ingest.tables.sources import Place, Source
from lesion_agreement.io.tables import bare_name, peek_columns, peek_text, read_any_rows

_UNREAD_TABLES = frozenset({"xls", "xlsm", "ods", "numbers", "parquet", "feather"})
_BEARING_KEY = re.compile(r"(?:patient|subject)(?:_?id)?|lesion_?id|split|test(?:ing)?|val(?:idation)?", re.I)
_PREDICTION_WORDS = {"submission", "predictions", "preds"}
_CASE_COLUMNS = {*VOCABULARY["patient"], *VOCABULARY["lesion"], "split"}
_KNOWN_NAMES = frozenset(map(bare_name, KNOWN_COLUMNS))


class Roots:
    """The roots by kind. `others` are those of the command's other data sets."""

    def __init__(self, paths: Sequence[Path], others: Sequence[Path], search: Search) -> None:
        self.paths, self.search = paths, search
        self.folders: dict[Path, Listing] = {}
        self.manifests: list[Source] = []
        self.tables: list[Source] = []
        self.lists: list[Path] = []
        self.exports: list[Path] = []
        self.described: dict[str, Columns] = {}  # the folders that a manifest.csv stands for
        self._ids: set[str] = set()
        self._seen = set(paths)

        self._scan(path for path in paths if path.is_dir())
        self.has_folders = bool(self.folders)
        for path in (path for path in paths if not path.is_dir()):
            self._add_file(path)
        if not self.has_folders:
            self._scan(map(_home_of, self._files_that_need_a_folder()))
        for folder, listing in self.folders.items():
            found = self._tables_in(listing, is_data=self.has_folders)
            for columns in sorted(found, key=lambda each: (len(each.path.parts), not _is_whole(each.path))):
                self._add_inside(columns, folder)
            if self.has_folders:
                self._account_for_other_files(listing)
        around = _surroundings(paths)
        for folder in around:
            self.tables += [Source(columns, Place.BESIDE) for columns in self._tables_beside(folder)]
        shared = {path.parent for path in paths} & {path.parent for path in others}
        self._add_other_sets(others, sorted(shared.difference(around)))

    def manifest_of(self, path: str) -> Columns | None:
        """The manifest.csv that stands for a folder above the file."""
        while self.described and path and path not in self.described:
            path = path.rpartition(os.sep)[0]
        return self.described.get(path)

    def _scan(self, folders: Iterable[Path]) -> None:
        for folder in dict.fromkeys(folders):
            listing = self.folders[folder] = scan_data(folder, ignores=self.search.ignores)
            self.search.passed_over += listing.passed_over
            self._ids |= {match_key(file.stem) for file in listing.pictures}

    def _files_that_need_a_folder(self) -> list[Path]:
        """A file that only names pictures finds them in its own folder."""
        if not self.manifests:
            tables = [source.columns.path for source in self.tables] if self.search.need_images else []
            return self.lists + self.exports + tables
        has_truth = self.search.need == "labels" or any(lists_truth(each.columns) for each in self.manifests)
        return [*self.lists, *self.exports] or [each.columns.path for each in self.manifests if not has_truth]

    def _read(self, path: Path) -> Columns:
        if path.name.lower() == PH2_TABLE:
            return Columns.of(read_ph2(path), self.search)
        known = KNOWN_COLUMNS | {
            name.lower() for _, stated in self.search.settings.columns for name in stated
        }

        def is_data(cell: str) -> bool:
            is_listed = path.suffix.lower() == ".txt" and any(map(str.isdigit, cell))
            return is_listed or is_picture(cell) or self._is_id(cell)

        table = read_any_rows(path, known, is_data)
        self.search.columns_seen |= set(map(bare_name, table.columns))
        return Columns.of(table, self.search)

    def _is_id(self, cell: str) -> bool:
        return match_key(id_of(cell)) in self._ids and bare_name(cell) not in _KNOWN_NAMES

    def _add_file(self, path: Path) -> None:
        extension = split_extension(path.name)[1]
        if extension in EXPORT_EXTENSIONS and (extension != "zip" or "roi" in path.stem.lower()):
            self.exports.append(path)
        elif extension not in TABLE_EXTENSIONS | {"txt"}:
            raise UserError(
                f"{path} is not a folder, a table, a list or an annotation tool's export. "
                "Unpack an archive first, and save a spreadsheet as .xlsx or 'CSV UTF-8'."
            )
        elif is_list(path) or (extension == "txt" and not _has_header(path)):
            self.lists.append(path)
        elif lists_truth(columns := self._read(path)) or self._lists_own_images(columns):
            self._add_manifest(columns, path)
        else:
            self.tables.append(Source(columns, Place.GIVEN))

    def _add_manifest(self, columns: Columns, root: Path) -> None:
        self.manifests.append(Source(columns, Place.MANIFEST, str(root)))
        names = (columns.cell(line, role) for role in ("id", "image") for line in columns.table.rows)
        self._ids |= {match_key(id_of(name)) for name in names if name}

    def _lists_own_images(self, columns: Columns) -> bool:
        """Whether its cells are the paths of images that no given folder holds."""
        inside = tuple(f"{folder}{os.sep}" for folder in self.folders)
        paths = [path for path in listed_files(columns) if not path.startswith(inside)]
        are_below = not self.folders and any(Path(path).parent != columns.path.parent for path in paths)
        return are_below or any(map(os.path.isfile, paths))

    def _tables_in(self, listing: Listing, is_data: bool) -> Iterator[Columns]:
        """`is_data` is false for a folder that is only searched for tables."""
        for path in (Path(file.path) for file in listing.others if self._may_be_table(file)):
            if path in self._seen:
                continue
            self._seen.add(path)
            found = self._table_or_reason(path, is_data)
            if isinstance(found, Columns):
                yield found
            elif is_data:
                self.search.passed_over[f"{path.name}, {found}"] += 1

    def _table_or_reason(self, path: Path, is_data: bool) -> Columns | str:
        """A table that cannot be read stops the command if it could name the images."""
        extension = split_extension(path.name)[1]
        way_out = {"To pass it over": self.search.ignoring([path.name])}
        if extension in _UNREAD_TABLES:
            if is_data and not any(path.with_suffix(f".{each}").exists() for each in TABLE_EXTENSIONS):
                raise Unexplained(
                    f"{path} may hold patients, labels or a split. Save it as .xlsx or CSV.", way_out
                )
            return "which is there in another format"
        if extension == "txt" and is_list(path):
            return "a list that is no root"
        try:
            columns = self._read(path)
        except UserError as error:
            if is_data if extension == "xlsx" else self._may_name_images(path):
                raise Unexplained(str(error), way_out) from error
            return "which cannot be read"
        if {"image_id", "mask", "decision"} <= set(columns.table.columns):
            return "which holds decisions, for data.decisions"
        if names.has_word(path.stem, _PREDICTION_WORDS) and _CASE_COLUMNS.isdisjoint(columns.table.columns):
            return "which is named for predictions"
        return columns

    def _tables_beside(self, folder: Path) -> list[Columns]:
        """A manifest beside folders tells of their images. One beside a manifest is another data set."""
        found = self._tables_in(scan_data(folder, False, self.search.ignores), is_data=False)
        return [columns for columns in found if self.has_folders or not _is_manifest(columns)]

    def _may_be_table(self, file: File) -> bool:
        """Of text files, those named for a split, such as `test.txt`, and tables of patients or a split."""
        if file.extension != "txt":
            return file.extension in TABLE_EXTENSIONS | _UNREAD_TABLES
        if "labels" in file.folders or match_key(file.stem) in self._ids:  # as YOLO's
            return False
        path = Path(file.path)
        if names.split_in(file.stem) or path.name.lower() == PH2_TABLE:
            return True
        found = peek_columns(path, {*NAME_COLUMNS, *_CASE_COLUMNS})
        return bool(found & _CASE_COLUMNS and found - _CASE_COLUMNS)

    def _may_name_images(self, path: Path) -> bool:
        has_column = bool(peek_columns(path, NAME_COLUMNS))
        cells = {cell.strip() for cell in re.split(r'[,;\t|"\r\n]', peek_text(path))}
        named = {cell for cell in cells if self._is_id(cell)}
        return (has_column and bool(named or not self._ids)) or not all(map(str.isdigit, named))

    def _add_inside(self, columns: Columns, folder: Path) -> None:
        """`manifest.csv` stands for its folder. Any other manifest only explains the files that it names."""
        path, files = columns.path, listed_files(columns) or listed_files(columns, "mask")
        is_listing = _is_manifest(columns) or (_is_whole(path) and files and not self.search.needs_masks)
        if not is_listing:
            self.tables.append(Source(columns, Place.INSIDE, str(folder)))
        elif self.manifest_of(str(path)) or not self.has_folders or self.lists or self.exports:
            self.search.passed_over[f"{path.name}, another list of files"] += 1
        elif _is_whole(path):
            self.described[columns.folder] = columns
            self._add_manifest(columns, folder)
        elif self.folders[folder].pictures and files and not any(map(os.path.isfile, files)):
            self.tables.append(Source(columns, Place.INSIDE, str(folder)))  # with another machine's paths
        else:
            self._add_manifest(columns, folder)

    def _account_for_other_files(self, listing: Listing) -> None:
        for file in listing.others:
            if file.extension in ("json", "jsonl") and not self._is_id(file.stem):
                self._refuse_json_table(Path(file.path))
            if file.extension not in {"txt", *TABLE_EXTENSIONS, *EXPORT_EXTENSIONS}:
                self.search.passed_over[f".{file.extension} files"] += 1

    def _refuse_json_table(self, path: Path) -> None:
        texts = set(re.findall(r'"([^"]*)"', peek_text(path)))
        keys = {text for text in texts if _BEARING_KEY.fullmatch(text)}
        if (
            keys
            and texts.isdisjoint(("annotations", "shapes", "categories"))
            and sum(map(self._is_id, texts)) > 1
        ):
            raise Unexplained(
                f"{path} names the images and has {min(keys)!r}, but JSON is read only as an annotation "
                "tool's export. Save what it says as a CSV table.",
                {"To pass it over": self.search.ignoring([path.name])},
            )

    def _add_other_sets(self, paths: Sequence[Path], parents: Sequence[Path]) -> None:
        """Their tables, and those beside them and us, may name our images by ids that theirs do not have."""
        listings = [scan_data(path, ignores=self.search.ignores) for path in paths if path.is_dir()]
        given = [File(str(path), "", (), *split_extension(path.name)) for path in paths if path.is_file()]
        pictures = [file for listing in listings for file in listing.pictures]
        self.search.note_matches(pictures)
        self.search.other_ids |= {match_key(file.stem) for file in pictures}
        tables = []
        for listing in *listings, Listing(others=given):
            for columns in self._tables_in(listing, is_data=False):
                if _is_manifest(columns):
                    self.search.other_ids |= {match_key(id_of(path)) for path in listed_files(columns)}
                else:
                    tables.append(columns)
        tables += [columns for folder in parents for columns in self._tables_beside(folder)]
        self.tables += [Source(columns, Place.OTHER_SET) for columns in tables]


def _is_whole(manifest: Path) -> bool:
    return manifest.stem.lower() == "manifest"


def _has_header(path: Path) -> bool:
    return path.name.lower() == PH2_TABLE or bool(peek_columns(path, KNOWN_COLUMNS))


def _is_manifest(columns: Columns) -> bool:
    return (
        lists_truth(columns)
        and not {*columns.table.columns} >= IMA_COLUMNS
        and any(map(columns.first, ("image", "id")))
    )


def _home_of(path: Path) -> Path:
    return path.parents[1] if path.parent.name == "annotations" else path.parent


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
