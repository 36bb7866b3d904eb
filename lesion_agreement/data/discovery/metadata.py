"""Lesions and patients, from tables such as HAM10000's or the ISIC Archive's `metadata.csv`."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from lesion_agreement.data.discovery.listing import id_of, match_key
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.io.tables import plain, read_rows

logger = logging.getLogger(__name__)

# The first one present is used.
ID_COLUMNS = ("image_id", "isic_id", "image_name", "img_id", "image", "file_name", "id")
LINK_COLUMNS = {
    "group": "group",
    "patient_id": "patient",
    "patient": "patient",
    "lesion_id": "lesion",
    "lesion": "lesion",
}
METADATA_COLUMNS = {*ID_COLUMNS, *LINK_COLUMNS}
_UNKNOWN = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-"})

Link = tuple[str, str]


def is_metadata(columns: set[str]) -> bool:
    """A bare `group` or `lesion` is not enough: outside a manifest it is as often a class."""
    return bool(columns.intersection(ID_COLUMNS) and columns & {"lesion_id", "patient_id", "patient"})


def links_in(cells: Mapping[str, str]) -> tuple[Link, ...]:
    return tuple(
        (kind, cells[column])
        for column, kind in LINK_COLUMNS.items()
        if cells.get(column, "").lower() not in _UNKNOWN
    )


def add_metadata(rows: Sequence[Row], path: Path) -> None:
    table = read_rows(path, METADATA_COLUMNS)
    id_column = next(column for column in ID_COLUMNS if column in table.columns)
    if "split" in table.columns:
        logger.warning("The column split of %s is not read. To use that split, write a manifest.", path)
    links: dict[str, tuple[Link, ...]] = defaultdict(tuple)
    for cells in table.rows.values():
        links[match_key(id_of(cells[id_column]))] += links_in({**cells, "group": "", "lesion": ""})
    known = set()
    for row in rows:
        if found := links.get(match_key(row.image_id)):
            row.links += found
            known.add(row.image_id)
    images = len({row.image_id for row in rows})
    log = logger.info if known else logger.warning
    log("%s gives the lesion or patient of %d of %d images", path, len(known), images)


def fill_groups(rows: Sequence[Row]) -> None:
    """Images that share a lesion or a patient, also through other images, get one group."""
    parents: dict[Link, Link] = {}

    def leader(link: Link) -> Link:
        while parents.setdefault(link, link) != link:
            parents[link] = parents[parents[link]]
            link = parents[link]
        return link

    kinds = ["group", "patient", "lesion", "image"]  # a group is named after its widest member
    first_link: dict[str, Link] = {}
    spellings: dict[Link, str] = {}
    for row in rows:
        for kind, name in row.links:
            link = kind, spellings.setdefault((kind, plain(name)), name)
            pair = leader(first_link.setdefault(row.image_id, link)), leader(link)
            wider, other = sorted(pair, key=lambda link: (kinds.index(link[0]), link[1]))
            parents[other] = wider
    for row in rows:
        if row.image_id in first_link:
            kind, name = leader(first_link[row.image_id])
            taken = any((wider, name) in parents for wider in kinds[: kinds.index(kind)])
            row.group = f"{kind} {name}" if taken else name
