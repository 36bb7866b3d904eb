"""Annotators' names, from the folders, export files or roots that tell their masks apart."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from operator import attrgetter
from unicodedata import normalize

from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import path_parts
from lesion_agreement.ingest.names import Folders, own_name, split_in, telling_name
from lesion_agreement.ingest.search import Row, by_image


def name_by_folder(rows: Sequence[Row], across_roots: bool = False) -> None:
    """Name the annotators after the levels at which an image's masks part ways.

    So `train/alice/masks` gives `alice`, and folders of classes, splits or patients give no name.
    """
    for own in grouped(rows, lambda row: across_roots or row.mask_root).values():
        _name(own, attrgetter("place"))


def name_by_root(rows: Sequence[Row]) -> None:
    """Roots that each have one mask for the same images are annotators, as their folders would be."""
    masks = [row for row in rows if row.mask]
    if len({row.mask_root for row in masks}) < 2:
        return
    counts = Counter((row.mask_root, row.image_id) for row in masks)
    roots_per_image = Counter(image_id for _, image_id in counts)
    overlapping = {root for root, image_id in counts if roots_per_image[image_id] > 1}
    crowded = {root for (root, _), count in counts.items() if count > 1}
    annotators = overlapping - crowded
    unnamed = [row for row in masks if row.mask_root in annotators]
    _name(unnamed, lambda row: tuple(path_parts(row.mask_root)))


def _name(rows: Sequence[Row], place_of: Callable[[Row], Folders]) -> None:
    places = [set(map(place_of, own)) for own in by_image(rows).values()]
    levels = {
        level
        for found in places
        if len(found) > 1
        for level, names in enumerate(zip_longest(*found))
        if len(set(names)) > 1
    }
    if not levels:
        return
    # A word that ends all the masks' names is nobody's name.
    names_tell_apart = len({row.annotator for row in rows}) > 1
    splits = {split_in(folder) for found in places for place in found for folder in place} - {""}
    for row in rows:
        folders = [folder for level, folder in enumerate(place_of(row)) if level in levels]
        name = "/".join(dict.fromkeys(filter(None, map(telling_name, folders))))
        if not name and len(splits) == 1 and any(map(split_in, folders)):
            name, row.place = own_name(folders[-1]), ()  # `Val` beside `Bob` is a person, and no split
        row.annotator = (row.annotator or name) if names_tell_apart else (name or row.annotator)


def unify_spellings(rows: Sequence[Row]) -> None:
    """`Bob` and `bob` are one annotator, under the commoner spelling."""
    for column in "annotator", "tool", "skill":
        commonest: dict[str, str] = {}
        counts = Counter(map(attrgetter(column), rows)).most_common()
        spelling = {
            name: commonest.setdefault(normalize("NFKC", name).casefold(), name) for name, _ in counts
        }
        if len(commonest) < len(spelling):
            for row in rows:
                setattr(row, column, spelling[getattr(row, column)])
