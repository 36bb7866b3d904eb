"""Which images each line of a table speaks of: by their names, or by their patient or lesion."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property
from pathlib import Path

from lesion_agreement.errors import UserError
from lesion_agreement.ingest import names
from lesion_agreement.ingest.listing import PICTURE_EXTENSIONS, File, file_name, id_of, match_key
from lesion_agreement.ingest.namesakes import PictureIndex, are_copies, image_files
from lesion_agreement.ingest.rows import Link, Row, by_image
from lesion_agreement.ingest.search import Search, Unexplained
from lesion_agreement.ingest.tables.columns import Columns, is_picture
from lesion_agreement.ingest.tables.diagnoses import labels_in
from lesion_agreement.ingest.tables.manifests import absolute
from lesion_agreement.ingest.tables.sources import Place, Source
from lesion_agreement.io.spreadsheets import unescape_cell
from lesion_agreement.io.tables import plain

# The original's extension, or the class in a list's line `a.jpg 0`.
_ENDING = re.compile(rf"\.(?:dcm|nii(?:\.gz)?|np[yz]|(?:{'|'.join(PICTURE_EXTENSIONS)})\s.*)$", re.I)


class Matcher:
    """`named_splits` are those that a table is named for."""

    def __init__(self, rows: Sequence[Row], named_splits: Container[str], search: Search) -> None:
        self.rows, self.images, self.named_splits, self.search = rows, by_image(rows), named_splits, search
        self._ambiguous: set[tuple[Path, str]] = set()

    @cached_property
    def index(self) -> PictureIndex:
        return PictureIndex(image_files(self.rows))

    @cached_property
    def _ids_by_other_name(self) -> dict[str, set[str]]:
        ids = defaultdict(set)
        for row in self.rows:
            ids[plain(row.image_id)].add(row.image_id)
            if row.mask and not row.region:
                ids[plain(file_name(row.mask))].add(row.image_id)
        return ids

    def _respelled(self, cell: str) -> str:
        """With the image's own id, for `7` that a spreadsheet made of `007`, `a.dcm` or `a_mask.png`."""
        if match_key(id_of(cell)) in self.index.by_stem:
            return cell
        ids = self._ids_by_other_name.get(plain(_ENDING.sub("", file_name(cell))), ())
        return cell.removesuffix(file_name(cell)) + min(ids) if len(ids) == 1 else cell

    def _cells(self, source: Source, column: str) -> dict[int, str]:
        """Only a column that is known to name images may spell them otherwise."""
        columns = source.columns
        cells = {line: unescape_cell(cells[column]) for line, cells in columns.table.rows.items()}
        is_known = column in columns.name_columns and (column != "id" or "id" in columns.stated)
        if source.place < Place.OTHER_SET and (is_known or columns.is_split_list):
            return {line: self._respelled(cell) for line, cell in cells.items()}
        return cells

    def _named_ids(self, source: Source, candidates: Sequence[str]) -> dict[str, set[str]]:
        """By column, for those that name any."""
        found = {}
        for name in candidates:
            keys = {match_key(id_of(cell)) for cell in {*self._cells(source, name).values()} if cell}
            if ids := keys & self.index.by_stem.keys():
                found[name] = ids
        return found

    def _id_column(self, source: Source) -> str:
        """File names go before numbers, which may be anything."""
        columns = source.columns

        def are_numbers(column: str) -> bool:
            return not columns.holds_paths(column) and all(map(str.isdigit, found[column]))

        found = self._named_ids(source, columns.name_columns)
        most = max(map(len, found.values()), default=0)
        likely = [name for name in found if 2 * len(found[name]) >= most]
        known = max(likely, key=columns.holds_paths, default="")
        if "id" in columns.stated or (known and (known != "id" or not are_numbers(known))):
            return known

        unlikely = columns.others + columns.with_roles("mask", "group", "patient", "lesion")
        found = self._named_ids(source, unlikely)
        if sure := [name for name in found if columns.is_split_list or not are_numbers(name)]:
            best = max(sure, key=lambda name: len(found[name]))
            rivals = [name for name in sure if 2 * len(found[name] - found[best]) > len(found[best])]
        else:
            best = known
            rivals = [name for name in found if len(found[name]) > 0.9 * len(columns.table.rows)]
            rivals = [name for name in rivals if name in columns.others and not names.is_circumstance(name)]
        if rivals and source.place <= Place.INSIDE and columns.bears:
            spelled = columns.spelled(filter(None, [best, *rivals]))
            raise Unexplained(
                f"{columns.path} has no column image or image_id, and others may or may not name the images.",
                {f"If {name} names them": {"columns.id": [name]} for name in spelled}
                | {"To pass it over": self.search.ignoring([columns.path.name])},
            )
        return best

    def match_names(self, source: Source) -> None:
        """Fills in its `id_column` and `lines`."""
        source.id_column = self._id_column(source)
        if not source.id_column:
            return
        for line, cell in self._cells(source, source.id_column).items():
            if cell and (rows := self._meant(source, line, cell)):
                source.lines[line] = rows

    def _meant(self, source: Source, line: int, written: str) -> list[Row]:
        columns, key = source.columns, match_key(id_of(written))
        path = absolute(written, columns.folder) if is_picture(written) else ""
        if path in self.images:
            return self.images[path]
        if source.place == Place.OTHER_SET and key in self.search.other_ids:
            return []
        found = self.index.by_stem.get(key, [])
        if found and path and file_name(written) != written and Path(path).is_file():  # it means that file
            found = [file for file in found if are_copies(path, file.path)]
        elif len(found) > 1 and not names.ARCHIVE_ID.fullmatch(key):
            found = self._among_namesakes(found, written, columns, line)
        elif source.place >= Place.BESIDE and columns.named_split in ("train", "test"):
            # Train and test images are often both numbered from 1, each with a table of their own.
            other = "test" if columns.named_split == "train" else "train"
            found = [file for file in found if other not in self.named_splits or _split_of(file) != other]
        return [row for file in found for row in self.images[file.path]]

    def _among_namesakes(self, found: list[File], written: str, columns: Columns, line: int) -> list[File]:
        """All if they are copies, else the one in the folder or the split that the line names."""
        if self.index.are_copies(found):
            return found
        paths = written, *(f"{cell}/{written}" for cell in columns.table.rows[line].values())
        written = next(filter(self.index.has_folder, paths), written)
        split = names.split_in(columns.cell(line, "split")) or columns.named_split
        if split and not self.index.has_folder(written):
            in_split = [file for file in found if _split_of(file) == split]
            if len(in_split) == 1:
                return in_split
        if (columns.path, written) in self._ambiguous:
            return []
        try:
            return list(filter(None, [self.index.find(written, str(columns.path))]))
        except UserError:
            if columns.bears or columns.named_split or labels_in(columns):
                raise
            self._ambiguous.add((columns.path, written))
            return []


def match_cases(sources: Sequence[Source], rows: Sequence[Row]) -> None:
    """As `Matcher.match_names`, for tables with a line for each patient or lesion that the images have."""
    cases: dict[Link, list[Row]] = {}
    for source in sources:
        for column, kinds in _case_columns(source.columns).items():
            cases = cases or _by_case(rows)
            for line, cells in source.columns.table.rows.items():
                if found := [row for kind in kinds for row in cases.get((kind, plain(cells[column])), ())]:
                    source.id_column, source.lines[line] = column, found
            if source.lines:
                break


def _case_columns(columns: Columns) -> dict[str, set[str]]:
    """The kinds of link that each may name. A table that names other images has none."""
    if set(columns.name_columns) - {"id", "name"} or any(map(columns.holds_paths, columns.others)):
        return {}
    kinds = "lesion", "patient", "group"
    found = {name: {kind, "group"} for kind in kinds for name in columns.roles[kind]}
    return found or ({columns.table.columns[0]: set(kinds)} if columns.is_split_list else {})


def _by_case(rows: Sequence[Row]) -> dict[Link, list[Row]]:
    """The folder `patient_03` is also the patient 3."""
    cases = defaultdict(list)
    for row in rows:
        numbers = ((kind, re.sub(r"^\D+", "", name)) for kind, name in row.name_links)
        for link in {(kind, plain(name)) for kind, name in (*row.links, *row.name_links, *numbers)}:
            cases[link].append(row)
    return cases


def _split_of(file: File) -> str:
    return names.split_of(file.root, file.folders) or names.split_in(file_name(file.root))
