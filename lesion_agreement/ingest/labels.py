"""Gives each image the diagnoses that its folder or a table states, such as ISIC's or a user's own."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.diagnoses import CHALLENGE_CLASSES, Diagnosis, challenge_class, name_key
from lesion_agreement.ingest.listing import file_name, id_of, match_key
from lesion_agreement.ingest.names import UNKNOWN, case_in
from lesion_agreement.ingest.patients import ANY_LEVEL, folder_levels
from lesion_agreement.ingest.search import Row, Search, by_root
from lesion_agreement.ingest.tables.columns import ISIC_LEVELS, Place, Source, flag

logger = logging.getLogger(__name__)

_ISIC_2017 = ["melanoma", "seborrheic_keratosis"]  # an image with neither shows a nevus
_NO_CLASSES = {"male", "female", "format_version"}
_NO_LABEL = UNKNOWN - {"none"} | {"unk"}
_NO_CLASS = re.compile(r"(?<![a-z])(part|batch|fold)[-_ ]?\d+|^(unknown|unlabell?ed|unsorted)$", re.I)


class Labels(NamedTuple):
    columns: list[str]
    by_line: dict[int, list[Diagnosis]]
    is_guess: bool = False  # from columns of 0 and 1 that no known class names


def _labels_in(source: Source, search: Search) -> Labels | None:
    """Gives None for any other table, such as one of probabilities."""
    lines, chosen = source.table.rows, source.roles["label"][:1]
    levels = [name for name in ISIC_LEVELS if name in source.others]
    public = chosen == ["diagnosis"] and bool({"isic_id", "derm"} & {*source.table.columns})
    if levels and chosen in ([], ["diagnosis"]) and "label" not in source.stated:
        chosen, public = chosen + levels, True
    if not chosen:
        return _one_hot(source, search)

    def filled(line: int, columns: list[str]) -> tuple[str, ...]:
        return tuple(lines[line][name] for name in columns if lines[line][name].lower() not in _NO_LABEL)

    names = {line: own for line in lines if (own := filled(line, chosen))}
    # The first column of labels must not cost images that another one labels.
    is_open = search.need == "labels" and "label" not in source.stated
    for other in source.roles["label"][1:] if is_open else ():
        if count := sum(bool(filled(line, [other])) for line in lines.keys() - names.keys()):
            first, second = source.spelled([chosen[0], other])
            search.questions.add(
                f"In {source.name}, {count} images have no {first} but a {second}. Either may be the label.",
                {f"For {each}": {"columns.label": [each]} for each in (second, first)},
            )
    by_line = {line: [Diagnosis(own, source.name, public)] for line, own in names.items()}
    return Labels(chosen, by_line) if by_line else None


def _one_hot(source: Source, search: Search) -> Labels | None:
    """A column of 0 and 1 for each class.

    Beside columns that are named for known classes, another is a class if it is never set with them. If
    none is known, each line must have one 1.
    """
    lines, wanted = source.table.rows, set(map(name_key, search.settings.classes))
    columns = [name for name in source.others if name not in _NO_CLASSES]
    flags = [name for name in columns if all(flag(cells[name]) is not None for cells in lines.values())]
    codes = [name for name in columns if name.upper() in CHALLENGE_CLASSES]
    odd = {line: name for line, cells in lines.items() for name in codes if flag(cells[name]) is None}
    if odd and len(codes) > 1:
        if 2 * len(odd) > len(lines):  # a classifier's probabilities, and no typing mistakes
            return None
        line, name = min(odd.items())
        raise source.fault(line, f"{name.upper()} is {lines[line][name]!r}. Write 0 or 1.")
    ticked = {line: [name for name in flags if flag(cells[name])] for line, cells in lines.items()}
    known = {name for name in flags if challenge_class(name) or name_key(name) in wanted}
    is_guess, public = len(known) < 2, len(codes) == len(CHALLENGE_CLASSES) or flags == _ISIC_2017
    if is_guess and (len(flags) < 2 or any(len(names) != 1 for names in ticked.values())):
        return None
    beside_known = {name for names in ticked.values() if not known.isdisjoint(names) for name in names}
    classes = set(flags) - (beside_known - known) - _NO_LABEL
    by_line = {}
    for line, names in ticked.items():
        spelled = source.spelled(name for name in names if name in classes)
        spelled = spelled or (["nevus"] if flags == _ISIC_2017 else [])
        by_line[line] = [Diagnosis((name,), source.name, public) for name in spelled]
    return Labels(flags, by_line, is_guess) if any(by_line.values()) else None


def rows_of_labels(sources: Sequence[Source], search: Search) -> list[Row]:
    """A row for each image that has a label, where the images themselves are not there."""
    rows: dict[str, Row] = {}
    for source in sources:
        if source.place <= Place.INSIDE and source.name_columns and _labels_in(source, search):
            cells = source.cells(max(source.name_columns, key=source.holds_paths))
            for image_id in map(id_of, cells.values()):
                rows.setdefault(match_key(image_id), Row(image_id, root=str(source.path)))
    return list(rows.values())


def add_diagnoses(rows: Sequence[Row], sources: Sequence[Source], search: Search) -> None:
    """For each root, the nearest tables with labels decide, and failing those its folders' names."""
    of_images = (each for each in sources if each.id_column not in each.with_roles("patient", "group"))
    tables = {source: labels for source in of_images if (labels := _labels_in(source, search))}
    named = {source: {row.root for row in source.rows} for source in tables}
    for root, own in by_root(row for row in rows if row.image or not search.need_images).items():
        distances = {each: _distance(each, tables[each], root) for each in tables if root in named[each]}
        nearest = [source for source, distance in distances.items() if distance == min(distances.values())]
        for source in nearest:
            logger.info("%s: the labels are %s", source.name, some_of(source.spelled(tables[source].columns)))
        # A table among the roots replaces a manifest's labels only for the images that it names.
        for tier in nearest, [source for source in distances if source.place == Place.MANIFEST]:
            unlabelled = {id(row) for row in own if not row.diagnoses}
            for source in tier:
                for line, diagnoses in tables[source].by_line.items():
                    for row in source.lines.get(line, ()):
                        row.diagnoses += tuple(diagnoses) if id(row) in unlabelled else ()
        if not any(source.place <= Place.MANIFEST for source in nearest):
            pictured = [row for row in own if row.image]
            _add_folder_names(pictured, {each: tables[each] for each in nearest}, search)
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
    folders = sorted({*classes.values()})
    if folders and not stated:
        logger.info("%s: the folders %s name the classes", rows[0].root, some_of(folders, 10))
    elif stated.isdisjoint(map(name_key, folders)):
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
        examples = {some_of(values[level], 3): {"columns.label": [level]} for level in choices}
        what = f"The classes could be the folders {' or the folders '.join(examples)}."
        search.questions.add(what, {f"If {text}": keys for text, keys in examples.items()})
    if not levels and rows and challenge_class(name := file_name(rows[0].root)):
        return {row.key: name for row in rows}
    return levels[choices[0]] if len(choices) == 1 else {}


def _question_other_classes(
    rows: Sequence[Row], classes: dict[str, str], source: Source, labels: Labels, search: Search
) -> None:
    """A table's labels that cut across folders of diagnoses are more likely something else."""
    both = (row for row in rows if row.diagnoses and row.key in classes)
    pairs = {(classes[row.key], row.diagnoses[0].names[0]) for row in both}
    folders, names = sorted({folder for folder, _ in pairs}), sorted({name for _, name in pairs})
    are_diagnoses = any(map(challenge_class, folders)) or {"benign", "malignant"} & {*map(name_key, folders)}
    is_doubtful = labels.is_guess or (are_diagnoses and not any(map(challenge_class, names)))
    if is_doubtful and len(pairs) > max(len(folders), len(names)) and "label" not in source.stated:
        what = f"the folders {some_of(folders, 3)}, or {some_of(names, 3)} as {source.name} has them"
        answers = {
            "For the folders": search.ignoring(source.spelled(labels.columns)),
            "For the table": {"root": [*map(str, search.settings.root), str(source.path)]},
        }
        search.questions.add(f"The classes could be {what}.", answers)
