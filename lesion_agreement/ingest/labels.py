"""Gives each image the diagnoses that tables or folders state for it."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from lesion_agreement.errors import some_of
from lesion_agreement.ingest.diagnoses import challenge_class, name_key
from lesion_agreement.ingest.levels import classes_by_folder
from lesion_agreement.ingest.rows import Diagnosis, Row, by_root
from lesion_agreement.ingest.search import Search, Unexplained
from lesion_agreement.ingest.tables.diagnoses import refuse_fuller_column
from lesion_agreement.ingest.tables.sources import Place, Source

logger = logging.getLogger(__name__)


def add_diagnoses(rows: Sequence[Row], sources: Sequence[Source], search: Search) -> None:
    """For each root, the nearest tables with labels decide, and failing those its folders' names."""
    roots = by_root(rows)
    offers: dict[str, dict[tuple[Place, bool], list[Source]]] = defaultdict(lambda: defaultdict(list))
    for source in sources:
        if source.labels:
            is_doubtful = source.labels.is_guess and source.place > Place.MANIFEST
            for root in {row.root for row in source.rows}:
                is_another_roots = source.root in roots and source.root != root
                offers[root][Place.OTHER_SET if is_doubtful else source.place, is_another_roots].append(
                    source
                )
    for root, own in roots.items():
        nearest = min(offers[root], default=(Place.OTHER_SET, True))
        _add_labels(own, offers[root][nearest], search)
        if nearest[0] == Place.GIVEN:  # it replaces a manifest's labels only for the images that it names
            _add_labels(own, offers[root][Place.MANIFEST, False], search)
        _add_folder_names(
            [row for row in own if row.image and "label" not in row.stated], offers[root][nearest], search
        )


def _add_labels(rows: Sequence[Row], sources: Sequence[Source], search: Search) -> None:
    """To the rows that have none yet."""
    unlabelled = {id(row) for row in rows if not row.diagnoses}
    for source in sources:
        assert source.labels
        if search.need == "labels":
            refuse_fuller_column(source.columns, source.labels)
        for line, found in source.lines.items():
            for row in found:
                if id(row) in unlabelled:
                    row.diagnoses += source.labels.by_line[line]


def _add_folder_names(rows: Sequence[Row], tables: Sequence[Source], search: Search) -> None:
    """Beside a table, folders count only if they are named as its diagnoses."""
    if not rows or any(source.place <= Place.MANIFEST for source in tables):
        return
    classes = classes_by_folder(rows, search, optional=bool(tables) or search.need != "labels")
    stated = {name_key(name) for row in rows for each in row.diagnoses for name in each.names}
    if stated and stated.isdisjoint(map(name_key, {*classes.values()})):
        if search.need == "labels":
            _refuse_other_classes(rows, classes, tables[0], search)
        return
    if classes and not stated:
        logger.info(
            "%s: the folders %s name the classes", rows[0].root, some_of(sorted({*classes.values()}), 10)
        )
    for row in rows:
        name = classes.get(row.key)
        own = {name_key(each) for diagnosis in row.diagnoses for each in diagnosis.names}
        if name and (not own or name_key(name) in stated - own):
            row.diagnoses += (Diagnosis((name,), "its folder", public=False),)


def _refuse_other_classes(
    rows: Sequence[Row], classes: dict[str, str], source: Source, search: Search
) -> None:
    """A table's labels that cut across folders of diagnoses are more likely something else."""
    assert source.labels
    pairs = {
        (classes[row.key], row.diagnoses[0].names[0]) for row in rows if row.diagnoses and row.key in classes
    }
    folders, labels = {folder for folder, _ in pairs}, {label for _, label in pairs}
    are_diagnoses = any(
        challenge_class(name) or name_key(name) in ("benign", "malignant") for name in folders
    )
    if (
        len(pairs) > max(len(folders), len(labels))
        and "label" not in source.columns.stated
        and (source.labels.is_guess or (are_diagnoses and not any(map(challenge_class, labels))))
    ):
        path = source.columns.path
        raise Unexplained(
            f"The classes could be the folders {some_of(sorted(folders), 3)}, or "
            f"{some_of(sorted(labels), 3)} as {path} has them.",
            {"For the folders": search.ignoring(source.columns.spelled(source.labels.columns))},
            f"For the table, give it among the roots: 'data.root=[{rows[0].root},{path}]'.",
        )
