"""Annotators' names, from the folders or export files that tell their masks apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

from lesion_agreement.ingest.listing import Folders, match_key, path_parts
from lesion_agreement.ingest.names import annotator_in, own_name, split_in
from lesion_agreement.ingest.rows import Row


def name_by_folder(placed: Sequence[tuple[Row, Folders]]) -> None:
    """Fill in annotators from the levels of the tree at which masks of one image part ways.

    So `train/alice/masks` gives `alice`, and folders of classes, splits or cases give no name.
    """
    places: dict[str, set[Folders]] = defaultdict(set)
    for row, folders in placed:
        places[row.image or row.image_id].add(folders)
    levels = {
        level
        for found in places.values()
        if len(found) > 1
        for level in range(max(map(len, found)))
        if len({folders[level : level + 1] for folders in found}) > 1
    }
    if not levels:
        return
    for row, folders in placed:
        parts = (annotator_in(folder) for level, folder in enumerate(folders) if level in levels)
        row.annotator = row.annotator or "/".join(dict.fromkeys(filter(None, parts)))


def name_by_split_word(placed: Sequence[tuple[Row, Folders]]) -> None:
    """`Val` is a person where no other folder names a split, and others outline the same images."""
    marked = [(row, folders) for row, folders in placed if row.split]
    found = {own_name(folder) for _, folders in marked for folder in folders if split_in(folder)}
    unmarked_images = {row.image for row, _ in placed if row.image and not row.split}
    if (
        len(found) == 1
        and len({row.split for row, _ in marked}) == 1
        and any(row.image in unmarked_images for row, _ in marked)
    ):
        name = found.pop()
        for row, _ in marked:
            row.split, row.annotator = "", row.annotator or name


def name_by_root(rows: Sequence[Row]) -> None:
    """Roots that each have one mask for the same images are annotators, as their folders would be."""
    masks = [row for row in rows if row.mask]
    if len({row.root for row in masks}) < 2:
        return
    counts = Counter((row.root, row.image_id) for row in masks)
    roots_per_image = Counter(image_id for _, image_id in counts)
    overlapping = {root for root, image_id in counts if roots_per_image[image_id] > 1}
    crowded = {root for (root, _), count in counts.items() if count > 1}
    annotators = overlapping - crowded
    name_by_folder([(row, tuple(path_parts(row.root))) for row in masks if row.root in annotators])


def unify_spellings(rows: Sequence[Row]) -> None:
    """`Bob` and `bob` are one annotator, under the commoner spelling."""
    for column in "annotator", "tool", "skill":
        commonest: dict[str, str] = {}
        counts = Counter(map(attrgetter(column), rows)).most_common()
        spelling = {name: commonest.setdefault(match_key(name), name) for name, _ in counts}
        if len(commonest) < len(spelling):
            for row in rows:
                setattr(row, column, spelling[getattr(row, column)])
