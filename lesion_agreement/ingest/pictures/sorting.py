"""Tells images from masks: by the user's patterns, else by their names, their folders and their pixels."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from PIL import Image

from lesion_agreement.grouping import grouped
from lesion_agreement.ingest import layouts
from lesion_agreement.ingest.listing import File, are_copies, file_name, id_of, match_key
from lesion_agreement.ingest.names import ARCHIVE_ID, own_name, role_of
from lesion_agreement.ingest.namesakes import by_id
from lesion_agreement.ingest.patterns import Fields, Pattern
from lesion_agreement.ingest.search import Search
from lesion_agreement.io.problems import BadFile
from lesion_agreement.masks.conditioning import Mask
from lesion_agreement.masks.resize import resize_mask
from lesion_agreement.pixels.reading import MaskSource, opened, read_mask

BY_PATTERN = "data.masks"  # as a layout's name
_SURE_WITHOUT_IMAGE = re.compile(r"mask|segmentation|^ISIC_\d{7}_|^IMD\d+_", re.I)
_COLOURS_OF_A_MASK = 256  # at most
SMALL_SIDE = 128


class MaskFile(NamedTuple):
    file: File
    layout: str
    fields: Fields


class Sorted(NamedTuple):
    images: list[File]  # with their ids as stems
    masks: list[MaskFile]
    fields: dict[str, Fields]  # of the images that data.images names, by path
    unsure: set[File]  # masks only because they are named after an image


def sort_pictures(pictures: Sequence[File], search: Search) -> Sorted:
    """Patterns that fit nothing here are for another of the command's data sets."""
    stated_images, stated_masks = _stated(pictures, search)
    rest = [file for file in pictures if file not in stated_masks and file not in stated_images]
    images, masks, unsure = _tell_apart(rest, list(stated_images))
    masks += unsure
    if not search.needs_masks:  # `arm_2.png` beside `arm.jpg` may be a second photograph
        mistaken = {file for file in masks if not ARCHIVE_ID.match(file.stem) and _is_photograph(file)}
        images, masks = images + sorted(mistaken), [file for file in masks if file not in mistaken]
    elif images and not (masks or stated_masks) and _are_masks_alone(images, search):
        images, masks = [], images
    if stated_images:
        search.passed_over["pictures that data.images does not name"] += len(images)
        images = [file._replace(stem=own["id"]) for file, own in stated_images.items()]

    ids = by_id(images).keys()
    if stated_masks:
        search.passed_over["masks that data.masks does not name"] += len(masks)
        found = [MaskFile(file, BY_PATTERN, _match(search.masks, file, ids)) for file in sorted(stated_masks)]
    else:
        id_by_stem = {match_key(file.stem): own["id"] for file, own in stated_images.items()}
        found = list(_read_names(masks, ids | id_by_stem.keys()))
        for mask in found:
            mask.fields["id"] = id_by_stem.get(match_key(mask.fields["id"]), mask.fields["id"])
    return Sorted(images, found, {file.path: own for file, own in stated_images.items()}, set(unsure))


def _are_masks_alone(pictures: Sequence[File], search: Search) -> bool:
    """Whether pictures that no name marks were given as the truth, by a root's name or to `evaluate`."""
    if role_of((file_name(pictures[0].root),)) == "mask":
        return not _is_photograph(pictures[0])
    return not search.need_images and not any(file.is_jpeg for file in pictures)


def _stated(pictures: Sequence[File], search: Search) -> tuple[dict[File, Fields], set[File]]:
    """What `data.images` and `data.masks` name. `{id}.png` fits `a_mask.png` too, and a root `masks`."""
    if not search.images and not search.masks:
        return {}, set()
    roots = {file.root for file in pictures}
    role = {root: role_of((file_name(root),)) if len(roots) > 1 else "" for root in roots}
    masks = {file for file in pictures if role[file.root] != "image" and _match(search.masks, file)}
    others = (file for file in pictures if role[file.root] != "mask")
    images = {file: own for file in others if (own := _match(search.images, file))}
    stems = {match_key(file.stem) for file in pictures}
    rest = {file: own for file, own in images.items() if file not in masks and _owner(file) not in stems}
    return (rest, masks) if rest else (images, masks - images.keys())


def _match(patterns: Sequence[Pattern], file: File, ids: Container[str] = ()) -> Fields:
    found = [fields for pattern in patterns if (fields := pattern.match(file, ids))]
    return next((fields for fields in found if match_key(fields["id"]) in ids), found[0] if found else {})


def _tell_apart(
    pictures: Sequence[File], stated: Sequence[File]
) -> tuple[list[File], list[File], list[File]]:
    """Images, masks and unsure masks. A file's name decides; failing that, its folder's; then its format."""
    named = _named_as_masks(pictures, stated)
    beside_masks = {(file.folders, owner) for file, owner in named.items()}
    unnamed = (file for file in pictures if file not in named)
    batches = grouped(unnamed, lambda file: (file.folders, file.is_jpeg))
    verdicts: dict[object, bool] = {}

    def are_photographs(files: Sequence[File]) -> bool:
        """One file speaks for all folders of that name, of which there may be thousands."""
        kind = files[0].root, files[0].folders[-1:], files[0].is_jpeg
        if kind not in verdicts:
            verdicts[kind] = _is_photograph(files[0])
        return verdicts[kind]

    images: list[File] = []
    masks, undecided = list(named), []
    for (folders, _), files in batches.items():
        role = role_of(folders)
        if role == "image" or any((folders, match_key(file.stem)) in beside_masks for file in files):
            images += files
        elif role == "mask" and not are_photographs(files):
            masks += files
        else:
            undecided.append(files)

    jpegs = [file for files in undecided for file in files if file.is_jpeg]
    known = {match_key(file.stem): file for file in stated or images or jpegs} if undecided else {}
    by_format, unsure = not images and not stated, []
    for files in undecided:
        are_the_images = by_format and files[0].is_jpeg
        if not are_the_images and _are_named_after(files, known) and not are_photographs(files):
            unsure += files
        else:
            images += files
    return images, masks, unsure


def _named_as_masks(pictures: Sequence[File], stated: Sequence[File]) -> dict[File, str]:
    """With their images' ids. `left_lesion.jpg` is a fine name for an image, unless there is a `left.jpg`."""
    stems = {match_key(file.stem) for file in (*pictures, *stated)}
    named = {file: owner for file in pictures if (owner := _owner(file))}
    owners = set(named.values())
    return {
        file: owner
        for file, owner in named.items()
        if match_key(file.stem) not in owners
        and (owner in stems or (_SURE_WITHOUT_IMAGE.search(file.stem) and role_of(file.folders) != "image"))
    }


def _owner(file: File) -> str:
    """The image whose mask this is, if its name is a mask's."""
    layout, fields = layouts.MASK_NAMES.first(file.stem)
    return match_key(id_of(fields["id"] or "image")) if layout else ""


def _are_named_after(files: Sequence[File], images: dict[str, File]) -> bool:
    """Whether most names start with an image's, up to a separator, though the files are not its copies."""
    pairs = []
    for file in files:
        shorter = (match_key(own["id"]) for _, own in layouts.ANNOTATORS_IN_NAMES.readings(file.stem, images))
        if image := images.get(match_key(file.stem)) or next(filter(None, map(images.get, shorter)), None):
            pairs.append((file.path, image.path))
    return 2 * len(pairs) >= len(files) and not are_copies(*pairs[0])


def _read_names(masks: Sequence[File], ids: Container[str]) -> Iterator[MaskFile]:
    """Annotators are sought in the names only where no mask of a folder finds its image without them."""

    def fits(fields: Fields) -> bool:
        return match_key(id_of(fields["id"])) in ids

    def read(file: File) -> MaskFile:
        readings = () if match_key(file.stem) in ids else layouts.MASK_NAMES.readings(file.stem, ids)
        return MaskFile(file, *next(iter(readings), ("equal names", {"id": file.stem})))

    for found in grouped(map(read, masks), lambda mask: mask.file.folders).values():
        if any(fits(mask.fields) for mask in found):
            yield from found
            continue
        for mask in found:
            others = [*layouts.ANNOTATORS_IN_NAMES.readings(mask.file.stem, ids)]
            if own := layouts.FOLDER_PER_IMAGE.match(mask.file):
                others.append(("a folder per image", own | {"annotator": own_name(own["annotator"])}))
            yield next((MaskFile(mask.file, *other) for other in others if fits(other[1])), mask)


def _is_photograph(file: File) -> bool:
    """Whether it has many colours and cannot be read as a mask. A bad file is left to the check."""
    with suppress(BadFile), opened(file.path) as picture:
        is_colourful = Image.getmodebands(picture.mode) >= 3 and not picture.getcolors(_COLOURS_OF_A_MASK)
        return is_colourful and small_mask(file.path) is None
    return False


def small_mask(path: str) -> Mask | None:
    """A file's lesion at a small size, or None if it cannot be read as a mask."""
    try:
        return resize_mask(read_mask(MaskSource(path)).lesion, SMALL_SIDE, SMALL_SIDE)
    except (BadFile, ValueError):
        return None
