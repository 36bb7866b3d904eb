"""The groups that no split divides: images that share a patient or a lesion, also by way of other images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from lesion_agreement.ingest.rows import Link, Row
from lesion_agreement.io.tables import plain

_KINDS = ("group", "patient", "lesion", "image")  # a group is named after its widest member


def fill_groups(rows: Sequence[Row]) -> None:
    """A table's name for a group goes before a folder's, and a folder around one image makes no group."""
    leaders, stated = _leaders(rows, lambda row: row.image_id), {link for row in rows for link in row.links}
    sizes = Counter(leaders.values())
    for row in rows:
        if (link := leaders.get(row.image_id)) and (link in stated or sizes[link] > 1):
            kind, name = link
            taken = any((wider, name) in stated for wider in _KINDS[: _KINDS.index(kind)])
            row.group = f"{kind} {name}" if taken else name


class KnownGroups:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    @cached_property
    def _leaders(self) -> dict[str, Link]:
        return _leaders(self._rows, lambda row: row.key)

    def divide(self, values: Mapping[str, str]) -> bool:
        """Whether a split could part two images that have the same value. `values` is by the images' keys."""
        leaders = self._leaders
        # Patients that are all known have the last word. Lesions have not: one patient may have several.
        if all(key in leaders and leaders[key][0] != "lesion" for key in values):
            return False
        groups = defaultdict(set)
        for key, value in values.items():
            groups[value].add(leaders.get(key, key))
        return any(len(found) > 1 for found in groups.values())


def _leaders(rows: Sequence[Row], image_of: Callable[[Row], str]) -> dict[str, Link]:
    """The link that names each image's group."""
    parents: dict[Link, Link] = {}
    spellings: dict[Link, Link] = {}
    ranks: dict[Link, tuple[bool, int, str]] = {}

    def leader(link: Link) -> Link:
        while parents.setdefault(link, link) != link:
            parents[link] = parents[parents[link]]
            link = parents[link]
        return link

    firsts: dict[str, Link] = {}
    for from_names in False, True:
        for row in rows:
            for kind, name in row.name_links if from_names else row.links:
                link = spellings.setdefault((kind, plain(name)), (kind, name))
                ranks.setdefault(link, (from_names, _KINDS.index(kind), link[1]))
                if (first := firsts.setdefault(image_of(row), link)) != link:
                    wider, other = sorted((leader(first), leader(link)), key=ranks.__getitem__)
                    parents[other] = wider
    return {image: leader(link) for image, link in firsts.items()}
