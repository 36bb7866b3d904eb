"""Gives each image the diagnoses that tables or folders state for it."""

import logging
import re
from collections.abc import Sequence

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.diagnoses import Diagnosis, challenge_class, name_key
from lesion_agreement.ingest.listing import file_name, id_of, match_key
from lesion_agreement.ingest.names import case_in
from lesion_agreement.ingest.patients import ANY_LEVEL, folder_levels
from lesion_agreement.ingest.questions import Question
from lesion_agreement.ingest.rows import Row, by_root
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.tables.columns import Place, Source
from lesion_agreement.ingest.tables.diagnoses import Labels, labels_in

logger = logging.getLogger(__name__)

_NO_CLASS = re.compile(r"(?<![a-z])(part|batch|fold)[-_ ]?\d+|^(unknown|unlabell?ed|unsorted)$", re.I)


def rows_of_labels(sources: Sequence[Source], search: Search) -> list[Row]:
    """A row for each image that has a label, where the images themselves are not there."""
    rows: dict[str, Row] = {}
    for source in sources:
        if source.place <= Place.INSIDE and source.name_columns and labels_in(source, search):
            cells = source.cells(max(source.name_columns, key=source.holds_paths))
            if blank := source.table.rows.keys() - cells.keys():
                raise UserError(f"{source.name}, line {min(blank)} names no image. Fill it in or delete it.")
            for image_id in map(id_of, cells.values()):
                rows.setdefault(match_key(image_id), Row(image_id, root=str(source.path)))
    return list(rows.values())


def add_diagnoses(rows: Sequence[Row], sources: Sequence[Source], search: Search) -> None:
    """For each root, the nearest tables with labels decide, and failing those its folders' names."""
    tables = {
        source: labels
        for source in sources
        if source.id_column not in source.with_roles("patient", "group")
        and (labels := labels_in(source, search))
    }
    named = {source: {row.root for row in source.rows} for source in tables}
    for root, own in by_root(row for row in rows if row.image or not search.need_images).items():
        distances = {
            source: _distance(source, tables[source], root) for source in tables if root in named[source]
        }
        nearest = [source for source, distance in distances.items() if distance == min(distances.values())]
        for source in nearest:
            logger.info("%s: the labels are %s", source.name, some_of(source.spelled(tables[source].columns)))
        # A table among the roots replaces a manifest's labels only for the images that it names.
        for tier in nearest, [source for source in distances if source.place == Place.MANIFEST]:
            unlabelled = {id(row) for row in own if not row.diagnoses}
            for source in tier:
                for line, found in source.lines.items():
                    for row in found:
                        row.diagnoses += tables[source].by_line[line] if id(row) in unlabelled else ()
        if not any(source.place <= Place.MANIFEST for source in nearest):
            _add_folder_names(
                [row for row in own if row.image], {each: tables[each] for each in nearest}, search
            )
    for source in sources:
        is_of_use = source in tables or source.with_roles("patient", "lesion", "group", "split")
        if search.need == "labels" and source.place == Place.GIVEN and not is_of_use:
            raise UserError(f"{source.describe()}, and gives no image a label. Set data.columns.label=NAME.")


def _distance(source: Source, labels: Labels, root: str) -> tuple[bool, Place, bool]:
    is_doubtful = labels.is_guess and source.place > Place.MANIFEST
    return is_doubtful, source.place, source.root not in ("", root)


def _add_folder_names(rows: Sequence[Row], tables: dict[Source, Labels], search: Search) -> None:
    """Beside a table, folders count only if they are named as its diagnoses."""
    if any(each.source == "its path" for row in rows for each in row.diagnoses):
        return
    classes = _classes_by_folder(rows, search, is_optional=bool(tables) or search.need != "labels")
    stated = {name_key(name) for row in rows for each in row.diagnoses for name in each.names}
    if classes and not stated:
        logger.info(
            "%s: the folders %s name the classes", rows[0].root, some_of(sorted({*classes.values()}), 10)
        )
    elif stated.isdisjoint(map(name_key, {*classes.values()})):
        if tables and search.need == "labels":
            _question_other_classes(rows, classes, *next(iter(tables.items())), search)
        return
    for row in rows:
        own = {name_key(each) for diagnosis in row.diagnoses for each in diagnosis.names}
        if (name := classes.get(row.key)) and (not own or name_key(name) in stated - own):
            row.diagnoses += (Diagnosis((name,), "its folder"),)


def _classes_by_folder(rows: Sequence[Row], search: Search, is_optional: bool) -> dict[str, str]:
    """The class of each of one root's images that has one, by the image's key."""
    levels: dict[str, dict[str, str]] = {}
    for row, folders in zip(rows, folder_levels(rows), strict=True):
        for level, name in folders.items():
            if level != ANY_LEVEL and not _NO_CLASS.search(name) and not case_in(name):
                levels.setdefault(level, {})[row.key] = name
    values = {level: sorted({*names.values()}) for level, names in levels.items()}
    stated = [level for level in levels if level in search.settings.columns.label]
    varying = [level for level in levels if len({*map(name_key, values[level])}) > 1]
    known = [level for level in varying if any(map(challenge_class, values[level]))]
    choices = stated or known or varying or list(levels)[-1:]
    if len(choices) > 1 and not is_optional:
        examples = {level: some_of(values[level], 3) for level in choices}
        what = f"The classes could be the folders {' or the folders '.join(examples.values())}."
        search.questions.append(
            Question(what, {f"If {text}": {"columns.label": [level]} for level, text in examples.items()})
        )
    if not levels and rows and challenge_class(name := file_name(rows[0].root)):
        return {row.key: name for row in rows}
    return levels[choices[0]] if len(choices) == 1 else {}


def _question_other_classes(
    rows: Sequence[Row], classes: dict[str, str], source: Source, labels: Labels, search: Search
) -> None:
    """A table's labels that cut across folders of diagnoses are more likely something else."""
    pairs = {
        (classes[row.key], row.diagnoses[0].names[0]) for row in rows if row.diagnoses and row.key in classes
    }
    folders, names = sorted({folder for folder, _ in pairs}), sorted({name for _, name in pairs})
    are_diagnoses = any(
        challenge_class(name) or name_key(name) in ("benign", "malignant") for name in folders
    )
    is_doubtful = labels.is_guess or (are_diagnoses and not any(map(challenge_class, names)))
    if is_doubtful and len(pairs) > max(len(folders), len(names)) and "label" not in source.stated:
        what = (
            f"The classes could be the folders {some_of(folders, 3)}, or {some_of(names, 3)} as "
            f"{source.name} has them."
        )
        answers = {
            "For the folders": search.ignoring(source.spelled(labels.columns)),
            "For the table": {"root": [*map(str, search.settings.root), str(source.path)]},
        }
        search.questions.append(Question(what, answers))
