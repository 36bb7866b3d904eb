"""Masks that are picture files, joined to their images by name.

This is the layout of the paper, ISIC, IMA++, PH2, Dermofit and HAM10000, which differ only in the
names (see `names.py`), and of folders with equal or suffixed names, or one folder per annotator.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lesion_agreement.data.discovery import names
from lesion_agreement.data.discovery.annotators import name_by_folder, name_by_split_word
from lesion_agreement.data.discovery.listing import (
    JPEG_EXTENSIONS,
    File,
    Folders,
    by_stem,
    file_name,
    id_of,
    match_key,
)
from lesion_agreement.data.discovery.manifest_file import HOW_TO_WRITE
from lesion_agreement.data.discovery.names import MaskName
from lesion_agreement.data.discovery.namesakes import PictureIndex, are_copies
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError

Images = dict[str, list[File]]  # by the match key of the stem
_SURE_WITHOUT_IMAGE = re.compile(r"mask|segmentation|^ISIC_\d{7}_|^IMD\d+_", re.I)


def read_mask_files(pictures: Sequence[File]) -> list[Row]:
    parsed = {file.stem: name for file in pictures if (name := names.parse_mask_name(file.stem))}
    image_files, mask_files = _tell_apart(pictures, parsed)
    index = PictureIndex(image_files)

    rows = []
    for mask, name in _read_names(mask_files, parsed, index.by_stem):
        image = index.image_of(mask, name.id)
        split = names.split_of(mask.root, mask.folders)
        row = image_row(image) if image else Row(id_of(name.id), root=mask.root)
        row.mask, row.split, row.frame = mask.path, row.split or split, names.frame_of(mask.stem)
        row.annotator, row.tool, row.skill = name.annotator, name.tool, name.skill
        row.layout = names.challenge_of(mask.root, mask.folders) or name.layout
        rows.append((row, mask.folders))
    name_by_folder(rows)
    name_by_split_word(rows)
    used = {row.image for row, _ in rows}
    unused = [file for file in image_files if file.path not in used and index.first_copy(file) is file]
    return [row for row, _ in rows] + [image_row(file) for file in unused]


def image_row(image: File) -> Row:
    split = names.split_of(image.root, image.folders)
    return Row(id_of(image.path), image.path, split=split, root=image.root)


def _tell_apart(pictures: Sequence[File], parsed: dict[str, MaskName]) -> tuple[list[File], list[File]]:
    """Images and masks. A file's name decides; failing that, its folder's; failing that, its format."""
    stems = {match_key(file.stem) for file in pictures}
    named_ids = {match_key(id_of(name.id)) for name in parsed.values()}
    masks = []
    batches: dict[tuple[Folders, bool], list[File]] = defaultdict(list)
    for file in pictures:
        name = parsed.get(file.stem)
        # `left_lesion.jpg` is a fine name for an image, unless there is a `left.jpg`.
        if (
            name
            and match_key(file.stem) not in named_ids
            and (
                match_key(name.id) in stems
                or (_SURE_WITHOUT_IMAGE.search(file.stem) and names.role_of(file.folders) != "image")
            )
        ):
            masks.append(file)
        else:
            batches[file.folders, file.extension in JPEG_EXTENSIONS].append(file)

    beside_masks = {(file.folders, match_key(parsed[file.stem].id)) for file in masks}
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

    other_masks = masks[:1]
    photos = images or [
        file for files in undecided if files[0].extension in JPEG_EXTENSIONS for file in files
    ]
    photo_paths = {file.path for file in photos}
    known = by_stem(photos)
    for files in undecided:
        twins = [(file, known[key][0]) for file in files if (key := _longest_id(file.stem, known))]
        if (
            files[0].path in photo_paths
            or 2 * len(twins) < len(files)
            or are_copies(twins[0][0].path, twins[0][1].path)
        ):
            images += files
        elif other_masks:
            raise UserError(
                f"{twins[0][0].path} is named after the image {twins[0][1].path}, but other masks are named "
                f"or kept differently ({other_masks[0].path}), so it may or may not be an annotator's mask. "
                f"If it is, put 'masks' in its folder's name. If not, move it out.\n{HOW_TO_WRITE}"
            )
        else:
            masks += files
    if not masks and images and names.role_of((file_name(images[0].root),)) == "mask":
        return [], images
    return images, masks


def _longest_id(stem: str, images: Images) -> str:
    """The longest image id that `stem` starts with, up to a separator: `img10_a` is never img1's."""
    key = match_key(stem)
    if key in images:
        return key
    starts = (key[: match.start()] for match in reversed(list(re.finditer(r"[-_. ]", key))))
    return next((start for start in starts if start in images), "")


def _read_names(
    masks: Sequence[File], parsed: dict[str, MaskName], images: Images
) -> Iterator[tuple[File, MaskName]]:
    by_folder: dict[Folders, list[tuple[File, MaskName]]] = defaultdict(list)
    for file in masks:
        name = parsed.get(file.stem)
        if name is None or match_key(file.stem) in images:
            name = MaskName("equal names", file.stem)
        if match_key(name.id) not in images:
            spellings = (id_of(name.id), f"image_{name.id}", f"img_{name.id}")
            name = name._replace(id=next((id for id in spellings if match_key(id) in images), name.id))
        by_folder[file.folders].append((file, name))
    for named in by_folder.values():
        # `a_2.png` is annotator 2's mask of `a` only where no mask has an image's plain name. Elsewhere
        # it is the mask of an image `a_2` that is missing.
        if any(match_key(name.id) in images for _, name in named):
            yield from named
            continue
        for file, name in named:
            if key := _longest_id(name.id, images):
                rest = name.id[len(images[key][0].stem) + 1 :]
                name = name._replace(layout="suffixed names", id=images[key][0].stem, annotator=rest)
            elif file.folders and match_key(file.folders[-1]) in images:  # masks/a/alice.png
                name = MaskName("a folder per image", file.folders[-1], names.own_name(file.stem))
            yield file, name
