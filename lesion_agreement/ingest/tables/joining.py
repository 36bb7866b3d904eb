"""Joins tables to the images: which each line speaks of, by name, patient or lesion, and what it says."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest import names
from lesion_agreement.ingest.listing import (
    PICTURE_EXTENSIONS,
    File,
    are_copies,
    file_name,
    id_of,
    is_picture,
    match_key,
)
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.search import Row, Search, by_image
from lesion_agreement.ingest.tables.columns import Place, Source, flag
from lesion_agreement.ingest.tables.manifests import absolute
from lesion_agreement.io.tables import plain

logger = logging.getLogger(__name__)

# The original's extension, or the class in a list's line `a.jpg 0`.
_ENDING = re.compile(rf"\.(?:dcm|nii(?:\.gz)?|np[yz]|(?:{'|'.join(PICTURE_EXTENSIONS)})\s.*)$", re.I)
_LIST_GAP = re.compile(r"(?:(?<=\.\w{3})|(?<=\.\w{4}))\s*[;,|]\s*")  # between the file names in one cell
_KINDS = ("group", "patient", "lesion")
_TRAITS = ("annotator", "tool", "skill", "origin")


def join_tables(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> list[Source]:
    """Adds each table's facts to the images that it names, and returns the tables that name any."""
    matcher = Matcher(rows, sources, search)
    for source in sources:
        if source.place != Place.MANIFEST:
            matcher.match_names(source)
        _add_facts(source, search)
    # A table of lesions may give the patients that another one speaks of.
    rest = [source for source in sources if not source.lines and source.place < Place.OTHER_SET]
    for source in sorted(rest, key=lambda source: not source.roles["lesion"]):
        _match_cases(source, rows)
        _add_facts(source, search)
    _question_unmatched(sources, rows, search)
    return [source for source in sources if source.lines]


class Matcher:
    def __init__(self, rows: Sequence[Row], sources: Sequence[Source], search: Search) -> None:
        self.rows, self.images, self.search = rows, by_image(rows), search
        self._has_a_table_for_each_split = {"train", "test"} <= {source.named_split for source in sources}

    @cached_property
    def index(self) -> PictureIndex:
        return PictureIndex.of_rows(self.rows)

    @cached_property
    def _ids_by_other_name(self) -> dict[str, set[str]]:
        ids = defaultdict(set)
        for row in self.rows:
            ids[plain(row.image_id)].add(row.image_id)
            if row.mask and not row.region:
                ids[plain(file_name(row.mask))].add(row.image_id)
        return ids

    def match_names(self, source: Source) -> None:
        """Fills in the table's `id_column` and `lines`, if it names images."""
        columns = self._id_columns(source)
        source.id_column = next(iter(columns), "")
        try:
            for line, cell in (each for column in columns for each in self._names(source, column).items()):
                if rows := [row for name in _LIST_GAP.split(cell) for row in self._meant(source, line, name)]:
                    source.lines.setdefault(line, []).extend(rows)
        except UserError as error:
            self.search.table_questions.add(str(error), self.search.passing_over(source.path))

    def _names(self, source: Source, column: str) -> dict[int, str]:
        """A column that is known to name images may have `7` for `007`, and `a.dcm` for `a`."""
        cells = source.cells(column)
        is_known = column in source.name_columns and (column != "id" or "id" in source.stated)
        if source.place < Place.OTHER_SET and (is_known or len(source.table.columns) == 1):
            for line, cell in cells.items():
                if match_key(id_of(cell)) not in self.index.by_stem:
                    ids = self._ids_by_other_name.get(plain(_ENDING.sub("", file_name(cell))), ())
                    cells[line] = cell.removesuffix(file_name(cell)) + min(ids) if len(ids) == 1 else cell
        return cells

    def _naming(self, source: Source, columns: Sequence[str]) -> dict[str, set[str]]:
        """The columns that name any image, each with the ids that it names."""
        found: dict[str, set[str]] = {}
        for column in columns:
            cells = {*self._names(source, column).values()}
            ids = {match_key(id_of(_LIST_GAP.split(cell)[0])) for cell in cells} & self.index.by_stem.keys()
            found |= {column: ids} if ids else {}
        return found

    def _id_columns(self, source: Source) -> list[str]:
        """A standard column, else all others with images' names. Numbers may be anything, and come last."""

        def are_numbers(column: str, ids: set[str]) -> bool:
            is_alone = len(source.table.columns) == 1
            return not is_alone and not source.holds_paths(column) and all(map(str.isdigit, ids))

        standard = self._naming(source, source.name_columns)
        if "id" in source.stated:
            return list(standard)
        fullest = [name for name, ids in standard.items() if 2 * len(ids) >= max(map(len, standard.values()))]
        known = max(fullest, key=source.holds_paths, default="")
        if known and (known != "id" or not are_numbers(known, standard[known])):
            return [known]
        found = self._naming(source, source.others + source.with_roles("mask", "group", "patient", "lesion"))
        named: list[str] = []
        for name in sorted(found, key=lambda name: -len(found[name])):
            if not are_numbers(name, found[name]) and not any(found[name] & found[each] for each in named):
                named.append(name)  # several, as photo1 and photo2
        fewest = max(0.9 * len(source.table.rows), len(self.images) / 2)
        rivals = [name for name, ids in found.items() if name in source.others and len(ids) > fewest]
        if rivals and not named and source.place <= Place.INSIDE:
            spelled = source.spelled(filter(None, [known, *rivals]))
            answers = {f"If {name} names them": {"columns.id": [name]} for name in spelled}
            what = f"{source.name} has no column image_id, and its numbers may or may not name the images."
            self.search.table_questions.add(what, answers | self.search.passing_over(source.path))
        return named or [*filter(None, [known])]

    def _meant(self, source: Source, line: int, written: str) -> list[Row]:
        key = match_key(id_of(written))
        path = absolute(written, str(source.path.parent)) if is_picture(written) else ""
        if path in self.images:
            return self.images[path]
        if source.place == Place.OTHER_SET and key in self.search.other_ids:
            return []
        found = self.index.by_stem.get(key, [])
        if found and path and file_name(written) != written and Path(path).is_file():  # it means that file
            found = [file for file in found if are_copies(path, file.path)]
        elif len(found) > 1 and not names.ARCHIVE_ID.fullmatch(key):
            found = self._among_namesakes(found, written, source, line)
        elif source.place >= Place.BESIDE and self._has_a_table_for_each_split:
            # Training and test images are often both numbered from 1.
            found = [file for file in found if {_split_of(file), source.named_split} != {"train", "test"}]
        return [row for file in found for row in self.images[file.path]]

    def _among_namesakes(self, found: list[File], written: str, source: Source, line: int) -> list[File]:
        """The one in the line's folder or split, else the only one with a mask, else the nearest."""
        paths = written, *(f"{cell}/{written}" for cell in source.table.rows[line].values())
        if not (with_folder := next(filter(self.index.has_folder, paths), "")):
            split = names.split_in(source.cell(line, "split")) or source.named_split
            in_split = [file for file in found if split and _split_of(file) == split]
            masked = [file for file in found if self.images[file.path][0].mask and file.root == source.root]
            if len(in_split) == 1 or len(masked) == 1:
                return in_split if len(in_split) == 1 else masked
        return list(filter(None, [self.index.find(with_folder or written, str(source.path))]))


def _split_of(file: File) -> str:
    return names.split_of(file.folders) or names.split_in(file_name(file.root))


def _match_cases(source: Source, rows: Sequence[Row]) -> None:
    """As `Matcher.match_names`, for a table with a line for each patient or lesion that the images have."""
    if set(source.name_columns) - {"id", "name"} or any(map(source.holds_paths, source.others)):
        return  # it names other images
    columns = {name: {kind, "group"} for kind in reversed(_KINDS) for name in source.roles[kind]}
    if len(source.table.columns) == 1 and source.named_split:
        columns = columns or {source.table.columns[0]: set(_KINDS)}
    cases = defaultdict(list)
    for row in rows if columns else ():
        # The folder `patient_03` is also the patient 3.
        named = filter(None, map(names.case_in, (*row.folders, row.image_id)))
        spellings = [(kind, each) for kind, name in named for each in (name, re.sub(r"^\D+", "", name))]
        for link in {(kind, plain(name)) for kind, name in (*row.links, *spellings)}:
            cases[link].append(row)
    for column, own_kinds in columns.items():
        for line, cell in source.cells(column).items():
            if found := [row for kind in own_kinds for row in cases.get((kind, plain(cell)), ())]:
                source.id_column, source.lines[line] = column, found
        if source.lines:
            return


def _question_unmatched(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    """A table must not miss its images, or they would lose their patient or their split without a word."""
    usable = [row for row in rows if row.mask or not search.needs_masks]
    for source in (source for source in sources if source.place not in (Place.MANIFEST, Place.OTHER_SET)):
        column = source.id_column or next(iter(source.name_columns), "")
        cells = source.cells(column)
        stray = [cell for line, cell in cells.items() if line not in source.lines]
        unknown = [cell for cell in stray if match_key(id_of(cell)) not in search.other_ids]
        has_patients_or_split = any(map(source.values, source.with_roles("patient", "split")))
        is_inside, what = source.place <= Place.INSIDE, ""
        if source.lines:
            bears = has_patients_or_split or source.named_split or source.with_roles("lesion", "label")
            if unknown and (is_inside or bears) and (missed := _missed(source, sources, usable)):
                what = (
                    f"{source.name} names {some_of(unknown)}, which no image is called, and does not name "
                    f"the images {some_of(missed)}. Correct those lines, or delete them."
                )
        elif (source.place == Place.GIVEN or (is_inside and has_patients_or_split)) and unknown == stray:
            ids = some_of(dict.fromkeys(row.image_id for row in rows), 3)
            what = f"{source.describe()}, and names none of the images: {ids}. Write these in a column image."
        elif is_inside:
            search.passed_over[f"{source.path.name}, which names no image"] += 1
        if what:
            search.table_questions.add(what, search.passing_over(source.path))


def _missed(source: Source, sources: Sequence[Source], rows: Sequence[Row]) -> list[str]:
    """The images that lie among those that a table names, but are named neither by it nor by its like."""
    alike = [each for each in sources if each.table.columns == source.table.columns]
    alike += [each for each in sources if each.named_split and source.named_split]
    named = {row.image_id for each in alike for row in each.rows}
    places = {(row.root, row.folders[-1:]) for row in source.rows}
    are_scattered = len(places) > len(source.lines) / 10  # as in a folder for each patient
    roots = {root for root, _ in places if are_scattered}
    near = (row for row in rows if (row.root, row.folders[-1:]) in places or row.root in roots)
    return list({row.image_id: None for row in near if row.image_id not in named})


def _add_facts(source: Source, search: Search) -> None:
    """Adds what each line says of its images, and logs the role of each column."""
    if not source.lines:
        return
    kinds = {name: kind for kind in _KINDS for name in source.roles[kind]}
    kinds = {name: kind for name, kind in kinds.items() if _names_cases(source, name, search)}
    unused = [*source.with_roles(*_KINDS, "id"), *([] if search.needs_labels else source.roles["label"])]
    further = [name for name in unused if name not in (*kinds, source.id_column)] + source.others
    traits = list(filter(source.first, _TRAITS))
    for line, rows in source.lines.items():
        cells = source.table.rows[line]
        links = tuple(
            (kinds[name], cells[name]) for name in kinds if cells[name].lower() not in names.UNKNOWN
        )
        for row in rows:
            row.links += links
            for name in filter(cells.get, further):  # blank where an image's lines differ
                row.metadata[name] = cells[name] if row.metadata.get(name) in (None, cells[name]) else ""
        if (is_synthetic := flag(cell := source.cell(line, "synthetic"))) is None:
            raise source.fault(line, f"synthetic is {cell!r}. Write true, false or nothing.")
        for row in rows if is_synthetic else ():
            row.synthetic, row.source_id = "true", source.cell(line, "source_id")
        mask = match_key(file_name(source.cell(line, "mask")))
        meant = [row for row in rows if not mask or match_key(file_name(row.mask)) == mask]
        for role in traits if len(meant) == 1 else ():  # who drew a mask and how, where a line means one
            setattr(meant[0], role, getattr(meant[0], role) or source.cell(line, role))
    _fill_down(source)

    shown = {role: [name for name in found if name not in further] for role, found in source.roles.items()}
    shown["id"] = [source.id_column] if source.id_column in further else shown["id"]
    shown["metadata"] = [name for name in further if name != source.id_column]
    roles = [f"{role} from {some_of(source.spelled(found))}" for role, found in shown.items() if found]
    logger.info("%s names %d images: %s", source.name, len(by_image(source.rows)), "; ".join(roles))
    if source.place <= Place.INSIDE and (n_absent := len(source.table.rows) - len(source.lines)):
        search.passed_over[f"lines of {source.path.name} whose image is not there"] += n_absent


def _fill_down(source: Source) -> None:
    """Merged cells leave a patient on their first line only. That reading is added as a column."""
    named_like_cases = [name for name in source.others if names.has_word(name, names.CASE_WORDS)]
    for name in source.with_roles("patient", "group") + named_like_cases:
        cells, lines, last = source.cells(name), source.table.rows, ""
        if next(iter(lines)) in cells and 2 < len({*cells.values()}) == len(cells) <= 2 * len(lines) / 3:
            for line in lines:
                last = cells.get(line, last)
                for row in source.lines.get(line, ()):
                    row.metadata[f"{name}_filled_down"] = last


def _names_cases(source: Source, column: str, search: Search) -> bool:
    """A column called just `group` or `lesion` is as often a class, unless it holds several codes."""
    is_manifest = source.place == Place.MANIFEST or (search.needs_labels and bool(source.roles["label"]))
    if column not in ("group", "lesion") or is_manifest or "group" in source.stated:
        return True
    sizes = Counter(source.cells(column).values())
    n_codes = sum(any(map(str.isdigit, value)) for value in sizes)
    return len(sizes) > 2 and 2 * n_codes > len(sizes) and 1 < sizes.total() / len(sizes) <= 50
