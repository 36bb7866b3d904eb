"""Tells a folder's images from its masks, and pairs them: by the user's patterns, else by the layouts."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from lesion_agreement.data.discovery import layouts, names
from lesion_agreement.data.discovery.annotators import name_by_folder, name_by_split_word
from lesion_agreement.data.discovery.contents import is_photograph, is_two_toned
from lesion_agreement.data.discovery.listing import (
    JPEG_EXTENSIONS,
    File,
    Folders,
    file_name,
    id_of,
    match_key,
)
from lesion_agreement.data.discovery.namesakes import PictureIndex, are_copies, by_id
from lesion_agreement.data.discovery.opinions import refuse_parts, without_copies
from lesion_agreement.data.discovery.patterns import Fields, Pattern, pattern_of
from lesion_agreement.data.discovery.rows import Diagnosis, Row
from lesion_agreement.data.discovery.search import HOW_TO_WRITE, Search, Unexplained
from lesion_agreement.errors import UserError, some_of

_SURE_WITHOUT_IMAGE = re.compile(r"mask|segmentation|^ISIC_\d{7}_|^IMD\d+_", re.I)
_OF_THE_IMAGE = ("group", "split", "label")


class Mask(NamedTuple):
    file: File
    layout: str
    fields: Fields


def read_pictures(pictures: Sequence[File], search: Search, are_masks: bool = False) -> list[Row]:
    """A row for each mask, and for each image that has none. With `are_masks`, none is an image."""
    fields: dict[str, Fields] = {}  # of the images that data.images names, by path
    images, masks = _sort(pictures, search, fields, are_masks)
    index = PictureIndex(images)
    if not search.needs_masks:
        search.passed_over["lesion masks"] += len(masks)
        return [_image_row(file, fields, search) for file in images if index.first_copy(file) is file]

    by_fields: dict[tuple[str, ...], list[File]] = defaultdict(list)
    shared = [
        name for name in _OF_THE_IMAGE if _all_have(name, search.images) and _all_have(name, search.masks)
    ]
    for file in images if shared else ():
        by_fields[tuple(match_key(fields[file.path][name]) for name in ("id", *shared))].append(file)
    placed = []
    for file, layout, own in masks:
        if shared and layout == "data.masks":
            image = next(iter(by_fields[tuple(match_key(own[name]) for name in ("id", *shared))]), None)
        else:
            image = index.image_of(file, own["id"])
        row = _image_row(image, fields, search) if image else Row(id_of(own["id"]), root=file.root)
        row.mask, row.frame = file.path, names.frame_of(file.stem)
        row.split = row.split or names.split_of(file.root, file.folders)
        row.annotator, row.tool, row.skill = (own.get(name, "") for name in ("annotator", "tool", "skill"))
        row.layout = names.challenge_of(file.root, file.folders) or layout
        row.folders = row.folders if image else file.folders
        _apply(own, row, search.masks if layout == "data.masks" else ())
        placed.append((row, file.folders))
    name_by_folder(placed)
    name_by_split_word(placed)

    rows = [row for row, _ in placed]
    if any(mask.layout == "data.masks" for mask in masks):
        rows = _with_parts_joined(rows) if any("part" in each.fields for each in search.masks) else rows
    else:
        rows = without_copies(placed, search)
        refuse_parts(rows)
    used = {row.image for row in rows}
    unused = [file for file in images if file.path not in used and index.first_copy(file) is file]
    if masks and not fields:
        _refuse_unpaired_masks(unused, [file for file in images if file.path in used], masks, search)
    return rows + [_image_row(file, fields, search) for file in unused]


def image_row(image: File) -> Row:
    split = names.split_of(image.root, image.folders)
    return Row(id_of(image.path), image.path, split=split, root=image.root, folders=image.folders)


def _image_row(image: File, fields: dict[str, Fields], search: Search) -> Row:
    row = image_row(image)
    if own := fields.get(image.path):
        row.image_id = own["id"]
        _apply(own, row, search.images)
        if not any("**" in pattern.text for pattern in search.images):
            row.stated |= {"levels"}
    return row


def _all_have(field: str, patterns: Sequence[Pattern]) -> bool:
    return bool(patterns) and all(field in pattern.fields for pattern in patterns)


def _apply(fields: Fields, row: Row, patterns: Sequence[Pattern]) -> None:
    """What a user's pattern says of the image."""
    if not patterns:
        return
    row.stated |= fields.keys() & _OF_THE_IMAGE
    if group := fields.get("group"):
        row.links += (("group", group),)
    if label := fields.get("label"):
        row.diagnoses += (Diagnosis((label,), "its path", public=False),)
    if "split" in fields:
        if not (split := names.split_in(fields["split"])):
            raise UserError(
                f"{{split}} is {fields['split']!r} for {row.mask or row.image}. Allowed: train, val, test."
            )
        row.split = split


def _with_parts_joined(rows: Sequence[Row]) -> list[Row]:
    wholes: dict[tuple[str, str], Row] = {}
    for row in sorted(rows, key=lambda row: row.mask):
        if (whole := wholes.setdefault((row.key, row.annotator), row)) is not row:
            whole.parts += (row.mask,)
    return list(wholes.values())


def _sort(
    pictures: Sequence[File], search: Search, fields: dict[str, Fields], are_masks: bool
) -> tuple[list[File], list[Mask]]:
    """Patterns that fit nothing here are for another root."""
    stated_masks = {file for file in pictures if _match(search.masks, file)} if search.masks else set()
    stated_images = [
        (file, own) for file in pictures if search.images and (own := _match(search.images, file))
    ]
    # `{id}.png` fits `a_mask.png` too.
    stems = {match_key(file.stem) for file in pictures} if stated_images else set()
    rest = [
        (file, own) for file, own in stated_images if file not in stated_masks and _owner(file) not in stems
    ]
    stated_masks -= set() if rest else {file for file, _ in stated_images}
    stated_images = rest or stated_images
    fields |= {file.path: own for file, own in stated_images}
    others = [file for file in pictures if file not in stated_masks and file.path not in fields]
    images = [file._replace(stem=own["id"]) for file, own in stated_images]
    if are_masks:
        found, guessed = list[File](), others
    else:
        found, guessed = _tell_apart(others, [file for file, _ in stated_images], search, bool(stated_masks))
    if images:
        search.passed_over["pictures that data.images does not name"] += len(found)
    ids = by_id(images := images or found).keys()
    if not stated_masks:
        by_stem = {match_key(file.stem): own["id"] for file, own in stated_images}
        masks = _read_names(guessed, ids | by_stem.keys())
        return images, [
            mask._replace(fields=mask.fields | {"id": by_stem[key]})
            if (key := match_key(mask.fields["id"])) in by_stem
            else mask
            for mask in masks
        ]
    search.passed_over["masks that data.masks does not name"] += len(guessed)
    return images, [
        Mask(file, "data.masks", _match(search.masks, file, ids)) for file in pictures if file in stated_masks
    ]


def _match(patterns: Sequence[Pattern], file: File, ids: Container[str] = ()) -> Fields:
    found = [fields for pattern in patterns if (fields := pattern.match(file, ids))]
    return next((fields for fields in found if match_key(fields["id"]) in ids), found[0] if found else {})


def _tell_apart(
    pictures: Sequence[File], stated: Sequence[File], search: Search, has_masks: bool
) -> tuple[list[File], list[File]]:
    """Images and masks. A file's name decides; failing that, its folder's; failing that, its format."""
    stems = {match_key(file.stem) for file in (*pictures, *stated)}
    named = {file: owner for file in pictures if (owner := _owner(file))}
    named_ids = set(named.values())
    masks = []
    batches: dict[tuple[Folders, bool], list[File]] = defaultdict(list)
    for file in pictures:
        # `left_lesion.jpg` is a fine name for an image, unless there is a `left.jpg`.
        if (
            file in named
            and match_key(file.stem) not in named_ids
            and (
                named[file] in stems
                or (_SURE_WITHOUT_IMAGE.search(file.stem) and names.role_of(file.folders) != "image")
            )
        ):
            masks.append(file)
        else:
            batches[file.folders, file.extension in JPEG_EXTENSIONS].append(file)

    beside_masks = {(file.folders, named[file]) for file in masks}
    images: list[File] = []
    undecided: list[list[File]] = []
    for (folders, _), files in batches.items():
        role = names.role_of(folders)
        if role == "image" or any((folders, match_key(file.stem)) in beside_masks for file in files):
            images += files
        elif role == "mask":
            masks += files
        else:
            undecided.append(files)

    known_masks = list(masks)
    in_jpeg = (file for files in undecided if files[0].extension in JPEG_EXTENSIONS for file in files)
    photographs = {match_key(file.stem): file for file in stated or images or in_jpeg} if undecided else {}
    by_format = not images and not stated
    for files in undecided:
        pairs = [(file, photographs[key]) for file in files if (key := _id_in(file, photographs))]
        if (
            (by_format and files[0].extension in JPEG_EXTENSIONS)
            or 2 * len(pairs) < len(files)
            or are_copies(pairs[0][0].path, pairs[0][1].path)
        ):
            images += files
        elif known_masks and search.needs_masks and not has_masks:
            raise Unexplained(
                f"{pairs[0][0].path} is named after the image {pairs[0][1].path}, but other masks are named "
                f"or kept differently ({known_masks[0].path}), so it may or may not be an annotator's mask.",
                {
                    "If it is": {"masks": [*patterns_of(known_masks), _mask_pattern(*pairs[0])]},
                    "If not": search.ignoring([_mask_pattern(*pairs[0]).replace("{id}", "*")]),
                },
                HOW_TO_WRITE,
            )
        else:
            masks += files

    if not search.needs_masks:  # `arm_2.png` beside `arm.jpg` may be a second photograph
        mistaken = {
            file for file in masks if not names.ARCHIVE_ID.match(file.stem) and is_photograph(file.path)
        }
        return [*images, *sorted(mistaken)], [file for file in masks if file not in mistaken]
    if not masks and images and not has_masks and names.role_of((file_name(images[0].root),)) == "mask":
        return [], images
    return images, masks


def _owner(file: File) -> str:
    """The image whose mask this is, if its name is a mask's."""
    found = layouts.MASK_NAMES.first(file)
    return match_key(id_of(found[1]["id"] or "image")) if found else ""


def _id_in(file: File, ids: Container[str]) -> str:
    """The image that a name starts with, up to a separator: `img10_a` is never img1's."""
    if (key := match_key(file.stem)) in ids:
        return key
    keys = (match_key(fields["id"]) for _, fields in layouts.ANNOTATORS_IN_NAMES.readings(file, ids))
    return next((key for key in keys if key in ids), "")


def _read_names(masks: Sequence[File], ids: Container[str]) -> Iterator[Mask]:
    def fits(fields: Fields | None) -> bool:
        return fields is not None and match_key(id_of(fields["id"])) in ids

    by_folder: dict[Folders, list[Mask]] = defaultdict(list)
    for file in masks:
        named = None if match_key(file.stem) in ids else layouts.MASK_NAMES.first(file, ids)
        by_folder[file.folders].append(Mask(file, *named or ("equal names", {"id": file.stem})))
    for found in by_folder.values():
        if any(fits(mask.fields) for mask in found):
            yield from found
            continue
        for mask in found:
            others = [*layouts.ANNOTATORS_IN_NAMES.readings(mask.file, ids)]
            if own := layouts.FOLDER_PER_IMAGE.match(mask.file):
                others.append(("a folder per image", own | {"annotator": names.own_name(own["annotator"])}))
            yield next((Mask(mask.file, *other) for other in others if fits(other[1])), mask)


def patterns_of(masks: Sequence[File]) -> list[str]:
    """Patterns for masks that the layouts recognise, so that a user can add to them."""
    found: dict[str, None] = {}
    for file in masks:
        fields = layouts.MASK_NAMES.fields_in(file.stem) or {"id": file.stem}
        name = re.sub(r"\d+$", "*", file.stem.replace(fields["id"], "{id}", 1))
        found[_path(file, name)] = None
    return list(found)


def _mask_pattern(mask: File, image: File) -> str:
    return _path(mask, "{id}" + mask.stem[len(image.stem) :])


def _path(file: File, name: str) -> str:
    return "/".join((*file.folders, f"{name}.{file.extension}"))


def _refuse_unpaired_masks(
    unused: Sequence[File], images: Sequence[File], masks: Sequence[Mask], search: Search
) -> None:
    """Pictures that look like masks, and would be left out as images without one, may be the real truth."""
    batches: dict[tuple[Folders, str], list[File]] = defaultdict(list)
    for file in unused:
        batches[file.folders, file.extension].append(file)
    in_use = {(file.folders, file.extension): file for file in images}
    odd = [files for place, files in batches.items() if place not in in_use and is_two_toned(files[0].path)]
    if odd and images and masks[0].layout != "data.masks":
        own = ([file for file in images if (file.folders, file.extension) == place] for place in in_use)
        as_truth = {"images": [pattern_of(files) for files in own], "masks": list(map(pattern_of, odd))}
        raise Unexplained(
            f"The pictures in {some_of(os.path.dirname(files[0].path) for files in odd)} look like masks, "  # noqa: PTH120
            f"but are named after no image. The masks that are, such as {masks[0].file.path}, may then be of "
            "something else.",
            {
                "If these are the truth": as_truth,
                "If not": search.ignoring(_path(files[0], "*") for files in odd),
            },
            HOW_TO_WRITE,
        )
