"""The patients and lesions that the data names, and the groups that they make: no split divides one."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import TypeVar

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from lesion_agreement.errors import UserError
from lesion_agreement.ingest.listing import file_name, shared_depth
from lesion_agreement.ingest.names import UNKNOWN, Folders, Link, case_in, telling_name
from lesion_agreement.ingest.search import Row, Search, by_root
from lesion_agreement.ingest.tables.columns import STANDARD_COLUMNS
from lesion_agreement.io.tables import bare_name, plain

Node = TypeVar("Node", bound=Hashable)

PLACE_NAME = re.compile(r"(?:folder|name)_\d+|folder_any")  # what data.columns takes beside tables' columns
_KINDS = ("group", "patient", "lesion", "image")  # a group is named after its widest member
_KIND_OF_FIELD = {bare_name(name): kind for kind in ("patient", "lesion") for name in STANDARD_COLUMNS[kind]}
# A letter after a number, or a short number after a word, is a last part too: `P01a`, `smith1`.
_NAME_PART = re.compile(r"[^-_. ()]*\d(?=[a-zA-Z]$)|[^\W\d_]{3,}(?=\d\d?$)|[^-_. ()]+")
ANY_LEVEL = "folder_any"
LARGEST_SHARE = 0.2  # of the images, for one patient


def folder_levels(rows: Sequence[Row]) -> list[dict[str, str]]:
    """Each row's folders as `folder_1`, `folder_2` and so on, from the outermost in which the rows differ.

    Folders do not count that are named for a split or for what they hold, nor one for each image. Where
    the images lie at several depths, `folder_any` joins those that share a folder's name at any level,
    unless that name has much of the data.
    """
    telling = cache(lambda folders: tuple(filter(None, map(telling_name, folders))))
    places: list[Folders] = [telling(row.folders) for row in rows]
    # The class `1` may hold an image `1.jpg`, but then other images do not lie in a folder of their name.
    each_has_one = all(row.image_id in place for row, place in zip(rows, places, strict=True))
    for at, (row, place) in enumerate(zip(rows, places, strict=True)):
        if each_has_one or (place[-1:] == (row.image_id,) and not row.image_id.isdigit()):
            places[at] = place[: place.index(row.image_id)]
    depth = shared_depth(places) - (len(set(places)) == 1)
    named = {
        place: {f"folder_{at}": name for at, name in enumerate(place[depth:], 1)} for place in set(places)
    }
    if len(set(map(len, named))) > 1:
        sizes = Counter(name for place in places for name in {*place})
        small = [[name for name in place if sizes[name] <= LARGEST_SHARE * len(rows)] for place in named]
        for levels, leader in zip(named.values(), joined(small), strict=True):
            levels[ANY_LEVEL] = leader or ""
    return [named[place] for place in places]


def name_starts(image_id: str) -> dict[str, str]:
    """A name up to each of its parts: `P01_2` gives P01 as `name_1`, and P01_2 as `name_2`."""
    return {f"name_{at}": image_id[: part.end()] for at, part in enumerate(_NAME_PART.finditer(image_id), 1)}


def name_cases(rows: Sequence[Row], search: Search) -> pd.DataFrame:
    """The manifest's columns `links`, `stated_group`, `has_patient`, `levels` and `scope`."""
    settings, levels = search.settings, folder_levels(rows)
    wanted = set(map(bare_name, settings.columns.group))
    for row, folders in zip(rows, levels, strict=True):
        row.links += _links_in_fields(row, folders, wanted, settings.names_no_patient)
    from_names = [() for _ in rows] if settings.names_no_patient else _links_in_names(rows)
    is_stated = wanted and not settings.names_no_patient
    if is_stated and search.is_main and not any("group" in dict(row.links) for row in rows):
        raise UserError(f"data.columns.group={','.join(settings.columns.group)} gives no image a patient.")
    _number_lesions_per_patient(rows, from_names)
    scope_of = {root: file_name(root) if settings.is_unrelated(root) else "" for root in by_root(rows)}
    scopes = [scope_of[row.root] for row in rows]
    stated = [_scoped(row.links, scope) for row, scope in zip(rows, scopes, strict=True)]
    from_names = list(map(_scoped, from_names, scopes))

    is_settled = bool(wanted) or any("group" in each.fields for each in (*search.images, *search.masks))
    links = [tuple(dict.fromkeys(own + named)) for own, named in zip(stated, from_names, strict=True)]
    return pd.DataFrame(
        {
            "links": pd.Series(links, dtype=object),
            "stated_group": pd.Series(_groups(rows, stated, from_names), dtype=str),
            "has_patient": [is_settled or _has_patient(own) for own in links],
            "levels": pd.Series(levels, dtype=object),
            "scope": pd.Series(scopes, dtype=str),
        }
    )


def _links_in_fields(
    row: Row, folders: dict[str, str], wanted: set[str], names_no_patient: bool
) -> tuple[Link, ...]:
    """From what `data.columns.group` names outside the tables, and from an export's standard fields."""
    if not wanted and not row.region:
        return ()
    links = []
    for name, value in {**row.metadata, **folders, **name_starts(row.image_id)}.items():
        kind = "group" if bare_name(name) in wanted else _KIND_OF_FIELD.get(bare_name(name))
        if kind and value.lower() not in UNKNOWN and not (kind == "patient" and (wanted or names_no_patient)):
            links.append((kind, value))
    return tuple(links)


def _links_in_names(rows: Sequence[Row]) -> list[tuple[Link, ...]]:
    """`patient_3/` and `subject07_left.jpg` name patients. So does `case 3/` around several images."""
    places = {row.folders for row in rows}
    depth = shared_depth(places)
    of_place = {
        place: max(filter(None, map(case_in, place[depth:])), key=lambda link: link[0], default=None)
        for place in places
    }
    sizes = Counter({row.image_id: of_place[row.folders] for row in rows}.values())
    cases_hold_several = any(link and link[0] == "group" and size > 1 for link, size in sizes.items())
    found: list[tuple[Link, ...]] = []
    for row in rows:
        link = of_place[row.folders] or case_in(row.image_id)
        counts = link and (link[0] == "patient" or (cases_hold_several and of_place[row.folders]))
        found.append((link,) if link and counts and "group" not in dict(row.links) else ())
    return found if len(set(found)) > 1 else [() for _ in rows]


def _number_lesions_per_patient(rows: Sequence[Row], from_names: Sequence[tuple[Link, ...]]) -> None:
    """Where each patient has a lesion 1, or most share some such name, add the patient to the names."""
    owners, patients_of = [], defaultdict(set)
    for row, named in zip(rows, from_names, strict=True):
        own = dict(named + row.links)
        owners.append(owner := own.get("patient") or own.get("group", ""))
        if owner and "lesion" in own:
            patients_of[plain(own["lesion"])].add(plain(owner))
    sharing = set().union(*(each for each in patients_of.values() if len(each) > 1))
    if 2 * len(sharing) > len(set().union(*patients_of.values())):
        for row, owner in zip(rows, owners, strict=True):
            lesions = [(kind, f"{owner}/{name}") for kind, name in row.links if kind == "lesion" and owner]
            row.links = (*(link for link in row.links if link[0] != "lesion"), *lesions)


def _scoped(links: tuple[Link, ...], scope: str) -> tuple[Link, ...]:
    """Puts the name of an unrelated root before its patients and lesions."""
    return tuple((kind, f"{scope}/{name}" if scope and kind != "image" else name) for kind, name in links)


def _has_patient(links: tuple[Link, ...]) -> bool:
    """A group that only repeats the lesion's id, as in a manifest that we wrote, is no patient."""
    own = dict(links)
    return "patient" in own or own.get("group") not in (None, own.get("lesion"))


def _groups(
    rows: Sequence[Row], stated: Sequence[tuple[Link, ...]], from_names: Sequence[tuple[Link, ...]]
) -> list[str]:
    """A table's name for a group goes before a folder's, and a folder around one image makes no group."""
    ranks: dict[Link, tuple[bool, int, str]] = {}  # by the plain spelling; the least names its group
    for is_from_name, links in (False, stated), (True, from_names):
        for kind, name in (link for own in links for link in own):
            ranks.setdefault((kind, plain(name)), (is_from_name, _KINDS.index(kind), name))
    of_image: dict[str, list[tuple[bool, int, str]]] = defaultdict(list)
    for row, own, named in zip(rows, stated, from_names, strict=True):
        of_image[row.image_id] += [ranks[kind, plain(name)] for kind, name in own + named]
    leaders = dict(zip(of_image, joined(of_image.values()), strict=True))
    sizes, names = Counter(leaders.values()), dict[object, str]()
    for leader in [each for each in sizes if each is not None]:
        is_from_name, width, name = leader
        wider_kinds = enumerate(_KINDS[:width])
        is_taken = any(ranks.get((wider, plain(name))) == (False, at, name) for at, wider in wider_kinds)
        if not is_from_name or sizes[leader] > 1:
            names[leader] = f"{_KINDS[width]} {name}" if is_taken else name
    return [names.get(leaders[row.image_id], "") for row in rows]


def joined(lists: Iterable[Sequence[Node]]) -> list[Node | None]:
    """For each list, the least of all nodes that it shares with others, also by way of further lists."""
    lists = list(lists)
    sets = DisjointSet(node for nodes in lists for node in nodes)
    for first, other in (pair for nodes in lists for pair in pairwise(nodes)):
        sets.merge(first, other)
    least = {sets[node]: node for node in map(min, sets.subsets())}
    return [least[sets[nodes[0]]] if nodes else None for nodes in lists]
