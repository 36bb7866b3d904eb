"""Gives each image the diagnoses that tables or folders state for it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lesion_agreement.data.diagnoses import name_key
from lesion_agreement.data.discovery.class_folders import classes_by_folder
from lesion_agreement.data.discovery.image_roots import Sources, image_files
from lesion_agreement.data.discovery.label_tables import NAME_COLUMNS, LabelTable, read_label_table
from lesion_agreement.data.discovery.listing import id_of, match_key
from lesion_agreement.data.discovery.manifest_file import describe_image
from lesion_agreement.data.discovery.names import split_in
from lesion_agreement.data.discovery.namesakes import PictureIndex
from lesion_agreement.data.discovery.rows import Diagnosis, Row
from lesion_agreement.errors import UserError, some_of

logger = logging.getLogger(__name__)


def add_diagnoses(rows: list[Row], sources: Sources, optional: bool) -> None:
    """Tables given as roots come first; then a root's own tables, those beside it, and its folders' names.

    If there are no rows, one without an image is added for each line of the tables. Where diagnoses
    are `optional`, folders that leave the classes open give none.
    """
    by_root: dict[Path, list[Row]] = defaultdict(list)
    for row in rows:
        if row.image:
            by_root[Path(row.root)].append(row)
    # A folder without images, such as a challenge's GroundTruth, speaks of the other roots' images.
    imageless = [folder for folder in sources.folders if folder not in by_root]
    given = _read([*sources.tables, *(path for folder in imageless for path in sources.tables_in(folder))])
    if not rows:
        rows += _rows_without_images(given)
        return
    covered = _apply(given, rows)
    if given and not covered and not optional:
        raise UserError(
            f"{given[0].table.path} names none of the images, whose ids are such as "
            f"{some_of((row.image_id for row in rows), 3)}. Write ids or file names in its column image."
        )
    for root, own in by_root.items():
        if any(row.image in covered or row.diagnoses for row in own):
            continue
        inside = sources.tables_in(root) if root in sources.folders else []
        tables = [path for path in inside if path not in sources.manifests.values()]
        in_tables = _apply(_read(tables), own) or _apply(_read(sources.tables_beside([root])), own)
        if root not in sources.manifests:
            _add_folder_names(own, optional or bool(in_tables))


def _add_folder_names(rows: Sequence[Row], optional: bool) -> None:
    """Beside a table, a folder counts only if it is named as one of the table's diagnoses."""
    classes = classes_by_folder(image_files(rows), optional)
    if stated := {name_key(name) for row in rows for each in row.diagnoses for name in each.names}:
        classes = {path: name for path, name in classes.items() if name_key(name) in stated}
    elif classes:
        logger.info(
            "%s: the folders %s name the classes", rows[0].root, some_of(sorted({*classes.values()}), 10)
        )
    for row in rows:
        name = classes.get(row.image)
        if name and not any(name_key(name) in map(name_key, each.names) for each in row.diagnoses):
            row.diagnoses += (Diagnosis((name,), "its folder", public=False),)


def _read(paths: Sequence[Path]) -> list[LabelTable]:
    return list(filter(None, map(read_label_table, dict.fromkeys(paths))))


def _splits_by_name(tables: Sequence[LabelTable]) -> list[str]:
    """`train.csv` beside `test.csv` is a split, though either alone is just a name."""
    splits = [split_in(table.path.stem) for table, _ in tables]
    return splits if len(set(splits) - {""}) > 1 else [""] * len(tables)


def _apply(tables: Sequence[LabelTable], rows: Sequence[Row]) -> set[str]:
    """Returns the images that the tables name."""
    if not tables:
        return set()
    index = PictureIndex(image_files(rows))
    by_image: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_image[row.image].append(row)
    covered = set()
    for (table, diagnoses), split in zip(tables, _splits_by_name(tables), strict=True):
        column = max(
            (name for name in NAME_COLUMNS if name in table.columns),
            key=lambda name: sum(
                match_key(id_of(cells[name])) in index.by_stem for cells in table.rows.values()
            ),
        )
        absent = []
        for line, cells in table.rows.items():
            where = f"{table.path}, line {line}"
            if not (image := index.find(cells[column], str(table.path))):
                absent.append(cells[column] or f"line {line}")
                continue
            for row in by_image[image.path]:
                if image.path not in covered:  # a manifest's own label gives way
                    row.diagnoses = ()
                row.diagnoses += diagnoses[line]
                _describe(row, cells, split, where)
            covered.add(image.path)
        logger.info("%s gives the diagnosis of %d images", table.path, len(table.rows) - len(absent))
        if absent:
            logger.warning(
                "%s names %d images that are not there: %s", table.path, len(absent), some_of(absent)
            )
    return covered


def _rows_without_images(tables: Sequence[LabelTable]) -> list[Row]:
    rows = []
    for (table, diagnoses), split in zip(tables, _splits_by_name(tables), strict=True):
        column = next(name for name in NAME_COLUMNS if name in table.columns)
        for line, cells in table.rows.items():
            where = f"{table.path}, line {line}"
            if not cells[column]:
                raise UserError(f"{where} names no image. Fill it in or delete it.")
            row = Row(id_of(cells[column]), root=str(table.path), diagnoses=diagnoses[line])
            _describe(row, cells, split, where)
            rows.append(row)
    return rows


def _describe(row: Row, cells: dict[str, str], default_split: str, where: str) -> None:
    earlier = row.split
    describe_image(row, cells, default_split, where)
    if earlier and row.split != earlier:
        raise UserError(
            f"{where} puts {row.image_id} in the split {row.split}, but its folder or another line in "
            f"{earlier}. Keep it in one."
        )
