"""Joins each table to the images that it names."""

import re
from collections.abc import Sequence

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest import names
from lesion_agreement.ingest.account import log_table
from lesion_agreement.ingest.groups import KnownGroups
from lesion_agreement.ingest.listing import id_of, match_key
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import Search, Unexplained
from lesion_agreement.ingest.tables.diagnoses import labels_in
from lesion_agreement.ingest.tables.facts import add_facts, refuse_unexplained_columns, set_split
from lesion_agreement.ingest.tables.matching import Matcher, match_cases
from lesion_agreement.ingest.tables.sources import Place, Source
from lesion_agreement.io.spreadsheets import unescape_cell

# What a table's name may have beside `test` and still be a list of the test images.
_NEUTRAL = re.compile(
    r"(?:label|set|id|list|meta(?:data)?|data|image|mask|split|file|name|ground|truth|gt|\d+"
    r"|patient|subject|lesion|case)s?"
)


def rows_of_labels(sources: Sequence[Source]) -> list[Row]:
    """A row for each image that has a label, where the images themselves are not there."""
    rows: dict[str, Row] = {}
    for columns in (source.columns for source in sources if source.place <= Place.INSIDE):
        if not columns.name_columns or not labels_in(columns):
            continue
        column = max(columns.name_columns, key=columns.holds_paths)
        for line, cells in columns.table.rows.items():
            if not (image_id := id_of(unescape_cell(cells[column]))):
                raise UserError(f"{columns.path}, line {line} names no image. Fill it in or delete it.")
            rows.setdefault(match_key(image_id), Row(image_id, root=str(columns.path)))
    return list(rows.values())


def join_tables(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    """Fills in each source's `lines`, unless it has them as a manifest, and adds its facts to the rows."""
    if not sources:
        return
    matcher = Matcher(rows, {source.columns.named_split for source in sources}, search)
    for source in sources:
        if not source.lines:
            matcher.match_names(source)
        if source.lines:
            _use(source, search.needs_labels, len(matcher.images), search)
    lacks_labels = search.needs_labels and not any(source.labels for source in sources)
    rest = [source for source in sources if not source.lines and source.place < Place.OTHER_SET]
    # A table of lesions may give the patients that another one speaks of.
    for of_lesions in True, False:
        tables = [source for source in rest if bool(source.columns.roles["lesion"]) == of_lesions]
        match_cases(tables, rows)
        for source in tables:
            if source.lines:
                with_labels = lacks_labels and source.id_column in source.columns.roles["lesion"]
                _use(source, with_labels, len(matcher.images), search)
            elif source.place <= Place.INSIDE:
                search.passed_over[f"{source.columns.path.name}, which names no image"] += 1
    _split_by_names([source for source in sources if source.lines], rows, search)


def _use(source: Source, with_labels: bool, n_images: int, search: Search) -> None:
    source.labels = labels_in(source.columns) if with_labels else None
    used = add_facts(source, search) + (source.labels.columns if source.labels else [])
    log_table(source, used, n_images)


def _split_by_names(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    """`test.csv` lists the test images, unless it lists all that there are."""
    lists = grouped(sources, _listed_split)
    lists.pop("", None)
    if not lists:
        return
    listed = {split: {key for source in found for key in source.images} for split, found in lists.items()}
    usable = {row.key for row in rows}
    if search.need == "labels" and (labelled := [source for source in sources if source.labels]):
        nearest = min(source.place for source in labelled)
        usable = {key for source in labelled if source.place == nearest for key in source.images}
    in_use = [keys for keys in listed.values() if keys & usable]
    if len(in_use) == 1 and in_use[0] >= usable:
        return
    _refuse_folds(lists, listed.get("train", set()), search)
    for split, found in lists.items():
        for source in found:
            path = source.columns.path
            is_neutral = all(map(_NEUTRAL.fullmatch, names.words(names.annotator_in(path.stem))))
            if not is_neutral and len(lists) < 2 and not names.challenge_of(path.stem, ()):
                raise Unexplained(
                    f"{path} names some of the images, and its name may or may not make them {split} data.",
                    {"If not": search.ignoring([path.name])},
                    f"If so, call it {split}{path.suffix}, or give it a column split.",
                )
            readings = {"To pass over the former": search.ignoring([path.name])}
            for row in source.rows:
                if {row.split, split} == {"train", "validation"}:  # which is drawn from the training images
                    row.split = "validation"
                else:
                    set_split(row, split, str(path), readings)


def _listed_split(source: Source) -> str:
    """By the table's name, or by its folder's, as in `splits/test/ids.csv`."""
    columns = source.columns
    if columns.first("split") or source.place == Place.OTHER_SET or source.root == str(columns.path):
        return ""  # the name of a manifest that is a root counts as a root's
    if columns.named_split or source.place != Place.INSIDE or columns.folder == source.root:
        return columns.named_split
    split = names.SPLITS.get(columns.path.parent.name.lower(), "")
    return split if split and not any(row.split for row in source.rows if "split" not in row.stated) else ""


def _refuse_folds(lists: dict[str, list[Source]], trained: set[str], search: Search) -> None:
    """Where several lists each hold out images that another trains on, one fold must be chosen."""
    held_out = (found for split, found in lists.items() if split != "train" and len(found) > 1)
    if any(all(source.images & trained for source in found) for found in held_out):
        paths = [[source.columns.path for source in found] for found in lists.values()]
        first = [found[0] for found in paths]
        rest = ["/".join(path.parts[-2:]) for found in paths for path in found[1:]]
        raise Unexplained(
            f"{some_of(path for found in paths for path in found)} divide the images in several ways.",
            {f"For {some_of(path.name for path in first)}": search.ignoring(rest)},
        )


def refuse_unexplained_tables(sources: Sequence[Source], rows: Sequence[Row], search: Search) -> None:
    """Nothing must stand in for a table that was given, or that alone knows of patients or a split."""
    groups = KnownGroups(rows)
    lacking = [] if any(row.links or row.name_links for row in rows) else ["patient", "lesion"]
    lacking += [] if any(row.split for row in rows) else ["split"]
    for source in sources:
        columns = source.columns
        if source.lines and "format_version" not in columns.others:
            refuse_unexplained_columns(source, groups, search)
        if source.lines or source.place > Place.INSIDE:
            continue
        named = (match_key(id_of(cell)) for name in columns.name_columns for cell in columns.values(name))
        is_needed = any(columns.values(name) for name in columns.with_roles(*lacking) if name != "lesion")
        if (source.place == Place.GIVEN or is_needed) and search.other_ids.isdisjoint(named):
            raise Unexplained(
                f"{columns.path} names none of the images, whose ids are such as "
                f"{some_of(dict.fromkeys(row.image_id for row in rows), 3)}. It has {columns.describe()}.",
                {}
                if source.place == Place.GIVEN
                else {"To pass it over": search.ignoring([columns.path.name])},
                "Write ids or file names in a column image.",
            )
