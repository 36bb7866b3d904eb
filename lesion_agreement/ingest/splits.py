"""The split that the data names: by its folders and file names, by a column, or by a table for each part."""

import re
from collections.abc import Mapping, Sequence

from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import file_name, shared_depth
from lesion_agreement.ingest.names import CHALLENGE_FOLDER, UNKNOWN, split_in, split_of, telling_name, words
from lesion_agreement.ingest.questions import Keys
from lesion_agreement.ingest.search import Row, Search
from lesion_agreement.ingest.tables.columns import Place, Source, flag
from lesion_agreement.ingest.tables.manifests import MANIFEST

_SPLIT_IN_A_NAME = re.compile("train|test|val", re.I)
_MOST_PARTS = 20


def split_by_names(rows: Sequence[Row]) -> None:
    """The innermost folder of the image that names a split decides, then that of its mask, then its name."""
    rows = [row for row in rows if not row.is_split_stated]
    depth = shared_depth(place for row in rows for place in (row.folders, row.place) if place)
    for row in rows:
        by_folder = split_of(row.folders[depth:]) or split_of(row.place[depth:])
        row.split = row.split or by_folder or split_in(_challenge_folder(row))
    in_names = [split_in(row.image_id) if _SPLIT_IN_A_NAME.search(row.image_id) else "" for row in rows]
    if len(set(in_names) - {""}) > 1:
        for row, split in zip(rows, in_names, strict=True):
            row.split = row.split or split
    drop_lone_split(rows)
    if not any(row.mask for row in rows if row.split == "test"):  # nnU-Net's test images often have none
        for row in (row for row in rows if "imagesTs" in row.folders):
            row.split = ""


def _challenge_folder(row: Row) -> str:
    """The folder of an ISIC challenge, whose name gives the split also where it lies above the root."""
    found = row.layout != MANIFEST and CHALLENGE_FOLDER.search(row.image or row.mask or row.root)
    return found[0] if found else ""


def drop_lone_split(rows: Sequence[Row]) -> None:
    """A name that all the images share divides nothing."""
    if len({row.split for row in rows}) == 1 and not any(row.is_split_stated for row in rows):
        for row in rows:
            row.split = row.split if row.split and _challenge_folder(row) else ""


def split_by_tables(sources: Sequence[Source], n_rows: int, search: Search) -> None:
    """A table that is named for a part lists its images, unless it lists all `n_rows`."""
    for source in sources:
        if source.roles["split"]:
            _split_by_column(source, search)
        elif not all(row.split for row in source.rows):
            _question_other_columns(source, search)
    parts = grouped((source for source in sources if len(source.rows) < n_rows), _listed_split)
    parts.pop("", None)
    for split, source in ((split, source) for split, tables in parts.items() for source in tables):
        answers, stem = search.passing_over(source.path), source.path.stem
        is_plain = any(map(split_in, words(source.table.sheet or stem)[:1])) or CHALLENGE_FOLDER.match(stem)
        if len(parts) == 1 and source.named_split and not is_plain:  # such as patch_test.csv
            what = f"If {source.name} lists the {split} images, start its name with {split}."
            search.split_questions.add(what, answers)
        for row in (row for row in source.rows if row.layout != "list"):
            _put(row, split, source.name, answers, search)


def _listed_split(source: Source) -> str:
    """The part whose images a table lists, by its own name or its folder's, as in `splits/test/ids.csv`."""
    if source.roles["split"] or source.place == Place.OTHER_SET:
        return ""
    folder = source.path.parent
    is_filed = source.place == Place.INSIDE and str(folder) != source.root and not telling_name(folder.name)
    return source.named_split or (split_in(folder.name) if is_filed else "")


def _put(row: Row, split: str, where: str, answers: Mapping[str, Keys], search: Search) -> None:
    """A validation part is often drawn from what a folder or a table calls the training images."""
    if {row.split, split} == {"train", "validation"}:
        row.split = "validation"
    elif row.split in ("", split):
        row.split = split
    elif not any(question.answers == answers for question in search.split_questions):
        what = f"{where} puts {row.image_id} in the split {split}, but something else in {row.split}."
        search.split_questions.add(what, answers)


def _split_by_column(source: Source, search: Search) -> None:
    found, lines = source.roles["split"], source.table.rows
    spelled, is_stated = source.spelled(found), "split" in source.stated
    if len({tuple(split_in(cells[name]) for cells in lines.values()) for name in found}) > 1:
        what = f"The columns {some_of(spelled)} of {source.name} divide the images in several ways."
        search.split_questions.add(what, {f"For {name}": {"columns.split": [name]} for name in spelled})
        return
    answers = {
        "To let the column decide": {"columns.split": spelled[:1]},
        "To pass it over": search.ignoring(spelled),
    }
    for row in source.rows if is_stated else ():
        row.split = row.split if row.is_split_stated else ""
    for line, rows in source.lines.items():
        cell, where = lines[line][found[0]], f"{source.name}, line {line}"
        if cell.lower() in UNKNOWN:
            continue
        split = split_in(cell)
        if is_stated and flag(cell) is not None and (named := split_in(found[0])):
            split = named if flag(cell) else "test" if named == "train" else "train"
        if not split:
            way_out = f"Write train, validation, test or nothing, or give data.ignore={found[0]}."
            raise source.fault(line, f"{found[0]} is {cell!r}. {way_out}")
        for row in rows:
            _put(row, split, where, answers, search)
            row.is_split_stated = True


def _question_other_columns(source: Source, search: Search) -> None:
    """Asks about a column such as `is_test`, and about one that has `test` among its few values."""
    for name in source.others:
        values, spelled = source.values(name), source.spelled([name])
        is_constant = len(values) < 2 and len(source.cells(name)) == len(source.table.rows)
        if not 0 < len(values) <= _MOST_PARTS or is_constant:
            continue
        is_flag = split_in(name) and not telling_name(re.sub("^i[sn]_?", "", name))
        is_usable = all(flag(value) is not None if is_flag else split_in(value) for value in values)
        if is_usable or any(split_in(value) and not telling_name(value) for value in values):
            what = f"The column {spelled[0]} of {source.name} ({some_of(sorted(values), 3)}) may be a split."
            answers = {"To use it": {"columns.split": spelled}} if is_usable else {}
            search.split_questions.add(what, answers | {"To pass it over": search.ignoring(spelled)})


def question_unmarked(rows: Sequence[Row], search: Search) -> None:
    """What lies beside a folder `train`, and is called neither `val` nor `test`, may be either."""
    trained = {row.folders for row in rows if row.split == "train" and not row.is_split_stated}
    parents = {place[:at] for place in trained for at, name in enumerate(place) if split_in(name) == "train"}
    for row in (row for row in rows if not row.split and not row.is_split_stated) if parents else ():
        if depths := [at for at in range(len(row.folders) + 1) if row.folders[:at] in parents]:
            odd = (*row.folders, file_name(row.key))[depths[0]]
            what = (
                f"{odd} in {row.root} lies beside a folder of training images, and nothing says which part "
                "of the split it is. If it is test or validation data, put test or val in its name."
            )
            answers = {"To leave it out": search.ignoring([odd])} if odd in row.folders else {}
            search.split_questions.add(what, answers | {"To train on it too": {"columns.split": ["none"]}})
            if odd not in row.folders:
                return
