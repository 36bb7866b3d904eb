"""Makes the rows of all roots one table, in which an id is one image and a mask counts once."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import contents_keys, path_parts, split_extension
from lesion_agreement.ingest.names import ARCHIVE_ID, DERIVED, own_name
from lesion_agreement.ingest.search import Row, Search

logger = logging.getLogger(__name__)

Image = list[Row]  # the rows of one image


def combine(rows: Iterable[Row], search: Search) -> list[Row]:
    by_id = grouped(rows, lambda row: row.image_id)
    combined: list[Row] = []
    renamed, taken = [], set(by_id)
    for image_id, namesakes in by_id.items():
        if len(namesakes) == 1:
            combined += namesakes
            continue
        images = _distinct_images(namesakes)
        if len(images) > 1:
            _rename(images, taken, search)
            renamed.append(f"{image_id} ({some_of((image[0].image_id for image in images), 3)})")
        for image in images:
            combined += _with_common_fields(_distinct_masks(image, search) or image[:1], image)
    if renamed:
        what = f"{len(renamed)} ids each name several images that differ in their files or their split"
        logger.warning("%s. They stay apart, under longer ids: %s", what, some_of(renamed, 3))
    owners: dict[str, Row] = {}
    for row in combined:  # only synthetic images may share a mask, the one that they were made from
        if row.mask and not row.region and not row.synthetic and owners.setdefault(row.mask, row) is not row:
            both = f"{owners[row.mask].image_id} and {row.image_id}"
            raise UserError(f"{row.mask} is given as the mask of two images, {both}. Correct one row.")
    return combined


def _distinct_images(namesakes: Sequence[Row]) -> list[Image]:
    """Rows of one id are one image if their files are equal and no split parts them."""
    by_path = grouped(namesakes, lambda row: row.image)
    without_image = by_path.pop("", [])
    contents = contents_keys(by_path)
    images = []
    for paths in grouped(sorted(by_path), contents.get).values():
        by_split = grouped(paths, lambda path: max(row.split for row in by_path[path]))
        if len(by_split) > 1:  # a copy that is in no split joins one that is
            by_split[max(by_split)] += by_split.pop("", [])
        images += [[row for path in own for row in by_path[path]] for own in by_split.values()]
    for row in without_image:
        # Masks may have a root of their own. Within one root, they were paired already.
        fitting = [image for image in images if image[0].root != row.root or not image[0].image]
        if len(fitting) > 1:
            mask, choices = row.mask or row.files[0][1], some_of(image[0].image for image in fitting)
            raise UserError(f"{mask} could be the mask of any of {choices}. Put it in its image's root.")
        if fitting:
            fitting[0].append(row)
        else:
            images.append([row])
    return images


def _rename(images: Sequence[Image], taken: set[str], search: Search) -> None:
    """Put before each id the folders that tell the images apart."""
    image_id = images[0][0].image_id
    labelled = [image for image in images if search.needs_masks and any(row.mask for row in image)]
    paths = [image[0].image or image[0].mask for image in images]
    shared = len(os.path.commonpath(paths)) + 1
    prefixes = ["_".join(filter(None, map(own_name, path_parts(path[shared:])[:-1]))) for path in paths]
    if len(set(prefixes)) < len(images) or not all(prefixes):
        prefixes = ["_".join(path_parts(path[shared:])[:-1]) or split_extension(path)[1] for path in paths]
    for prefix, image in zip(prefixes, images, strict=True):
        if len(labelled) == 1 and image is labelled[0]:  # its id decides its part of a drawn split
            continue
        longer_id = f"{prefix}_{image_id}"
        while longer_id in taken:
            longer_id += "_"
        taken.add(longer_id)
        for row in image:
            row.image_id = longer_id
            if ARCHIVE_ID.fullmatch(image_id):  # one photograph, whatever was done to its files
                row.links += (("image", image_id),)


def _distinct_masks(image: Image, search: Search) -> list[Row]:
    """A mask counts once if it is reached twice, or copied to another folder of the same annotator.

    Equal files side by side are two opinions. A draft or a consensus is nobody's own opinion, so one of them
    counts only where there is no other mask. That keeps it out of every agreement.
    """
    masks = [row for row in image if row.mask]
    drawn = [row for row in masks if row.origin not in DERIVED]
    drawn = drawn or sorted(masks, key=lambda row: DERIVED.index(row.origin))[:1]
    search.passed_over["drafts and consensus masks of images that have another"] += len(masks) - len(drawn)
    folders = {row.mask: os.path.dirname(row.mask) for row in drawn}  # noqa: PTH120
    files = [row.mask for row in drawn if not row.region]
    contents = contents_keys(files if len(set(folders.values())) > 1 else ())
    kept, firsts, side_by_side = [], dict[object, Row](), Counter[object]()
    for row in drawn:
        content, folder = row.region or contents.get(row.mask, row.mask), folders[row.mask]
        side_by_side[content, row.annotator, folder] += not row.region
        keys: list[object] = [(content, row.annotator, side_by_side[content, row.annotator, folder])]
        if not row.region:  # only equal files can be one file under two paths
            keys.insert(0, os.path.realpath(row.mask) if isinstance(content, bytes) else row.mask)
        first = next((firsts[key] for key in keys if key in firsts), row)
        firsts |= dict.fromkeys(keys, first)
        if first is row:
            kept.append(row)
            continue
        if first.mask_root == row.mask_root and len({first.annotator, row.annotator} - {""}) > 1:
            both = f"{first.annotator} and {row.annotator}"
            raise UserError(f"{row.mask} is given as the mask of both {both}. Correct or remove one row.")
        search.passed_over["masks that were found before"] += 1
        first.annotator = first.annotator or row.annotator
        first.tool, first.skill = first.tool or row.tool, first.skill or row.skill
    return kept


def _with_common_fields(kept: list[Row], image: Image) -> list[Row]:
    """Gives each of the rows that stay all that the image's rows say of the image."""
    splits = sorted({row.split for row in image if row.split})
    if len(splits) > 1:
        where = f"{' and '.join(splits)} (according to {some_of(sorted({row.root for row in image}))})"
        raise UserError(f"The image {image[0].image_id} is in the splits {where}. Keep it in one.")
    common = {name: max(getattr(row, name) for row in image) for name in ("split", "synthetic", "source_id")}
    common["metadata"] = {name: cell for row in image for name, cell in row.metadata.items()}
    for name in "links", "diagnoses", "files":
        common[name] = tuple({each: None for row in image for each in getattr(row, name)})
    return [replace(row, image=image[0].image, **common) for row in kept]
