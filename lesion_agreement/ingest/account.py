"""The log's account of what was found."""

import logging
from collections import Counter
from collections.abc import Sequence

from lesion_agreement.errors import some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.rows import Row, by_root
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.tables.sources import Place, Source

logger = logging.getLogger(__name__)


def log_roots(rows: Sequence[Row], search: Search) -> None:
    for root, found in by_root(rows).items():
        images = {row.key: row.split for row in found if row.image or not row.mask}
        layouts = Counter(row.layout for row in found if row.mask)
        parts = [f"{len(images)} images"]
        if search.needs_masks:
            parts.append(" and ".join(f"{n} masks ({layout})" for layout, n in layouts.items()) or "no masks")
        if files := {file for row in found for file in row.files}:
            parts.append(f"{len(files)} attribute masks and superpixel maps")
        for name, values in ("annotators", (row.annotator for row in found)), ("splits", images.values()):
            if counts := Counter(filter(None, values)):
                parts.append(f"{name} {some_of((f'{key} ({n})' for key, n in sorted(counts.items())), 8)}")
        if named := sorted({name for row in found for _, name in row.name_links}):
            parts.append(f"cases from the names {some_of(named, 2)}")
        logger.info("%s: %s", root, "; ".join(parts))


def log_table(source: Source, used: list[str], n_images: int) -> None:
    columns, id_column = source.columns, source.id_column
    role_of = {name: role for role, found in columns.roles.items() for name in found}
    roles = grouped(used, lambda name: role_of.get(name, "label"))
    taken = {*used, id_column}
    roles["metadata"] = [name for name in columns.roles["label"] + columns.others if name not in taken]
    parts = [f"{role} from {some_of(columns.spelled(found))}" for role, found in roles.items() if found]
    by = f" by {columns.spelled([id_column])[0]}" if id_column else ""
    named = f"{len(source.images)} of {n_images} images{by}"
    logger.info("%s names %s: %s", columns.path, named, "; ".join(parts) or "files")
    if source.labels and id_column and source.place <= Place.INSIDE:
        absent = [cells[id_column] for at, cells in columns.table.rows.items() if at not in source.lines]
        if absent:
            logger.warning(
                "%s names %d images that are not there: %s", columns.path, len(absent), some_of(absent)
            )


def log_groups(rows: Sequence[Row]) -> None:
    groups = {row.image_id: row.group for row in rows}
    if known := list(filter(None, groups.values())):
        logger.info(
            "%d patients or lesions have %d of the %d images.", len({*known}), len(known), len(groups)
        )
    else:
        logger.info("Nothing names a patient or a lesion: each image, with its copies, is a case of its own.")
