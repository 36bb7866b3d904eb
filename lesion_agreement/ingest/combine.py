"""Makes the rows of all roots one table, in which an id is one image and a mask counts once."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.listing import path_parts, split_extension
from lesion_agreement.ingest.names import ARCHIVE_ID, own_name
from lesion_agreement.ingest.namesakes import are_copies, contents_keys
from lesion_agreement.ingest.pictures.annotators import name_by_root
from lesion_agreement.ingest.rows import Row

logger = logging.getLogger(__name__)

Image = list[Row]  # the rows of one image


def combine(rows: Iterable[Row]) -> list[Row]:
    by_id = grouped(rows, lambda row: row.image_id)
    combined: list[Row] = []
    renamed, repeats, taken = [], 0, set(by_id)
    for image_id, namesakes in by_id.items():
        if len(namesakes) == 1:
            combined += namesakes
            continue
        images = _distinct_images(namesakes)
        if len(images) > 1:
            _rename(images, taken)
            renamed.append(f"{image_id} ({some_of((image[0].image_id for image in images), 3)})")
        for image in images:
            masks = _distinct_masks(image)
            repeats += sum(bool(row.mask) for row in image) - len(masks)
            combined += _with_common_fields(masks or image[:1], image)
    if renamed:
        logger.warning(
            "%d ids each name several images that differ in their files or their split. They stay apart, "
            "under longer ids: %s",
            len(renamed),
            some_of(renamed, 3),
        )
    if repeats:
        logger.info("%d masks were found more than once, and count once", repeats)
    _refuse_shared_masks(combined)
    name_by_root(combined)
    return combined


def _distinct_images(namesakes: Sequence[Row]) -> list[Image]:
    """Rows of one id are one image if their files are equal.

    A copy in another split stays apart, so that the search for leaks sees it.
    """
    by_path = grouped(namesakes, lambda row: row.image)
    without_image = by_path.pop("", [])
    contents = contents_keys(by_path)
    copies: dict[object, list[Image]] = defaultdict(list)
    for path, rows in sorted(by_path.items()):
        found = copies[contents[path]]
        if same := next((image for image in found if len(_splits(image + rows)) < 2), None):
            same += rows
        else:
            found.append(rows)
    images = [image for found in copies.values() for image in found]
    for row in without_image:
        # Masks may have a root of their own. Within one root, they were paired already.
        fitting = [image for image in images if image[0].root != row.root or not image[0].image]
        if len(fitting) > 1:
            raise UserError(
                f"{row.mask or row.files[0][1]} could be the mask of any of "
                f"{some_of(image[0].image for image in fitting)}. "
                "Put it in one root with its image."
            )
        if fitting:
            fitting[0].append(row)
        else:
            images.append([row])
    return images


def _splits(rows: Iterable[Row]) -> set[str]:
    return {row.split for row in rows if row.split}


def _rename(images: Sequence[Image], taken: set[str]) -> None:
    """Put before each id the folders that tell the images apart."""
    image_id = images[0][0].image_id
    paths = [image[0].image or image[0].mask for image in images]
    shared = len(os.path.commonpath(paths)) + 1
    prefixes = ["_".join(filter(None, map(own_name, path_parts(path[shared:])[:-1]))) for path in paths]
    if len(set(prefixes)) < len(images) or not all(prefixes):
        prefixes = ["_".join(path_parts(path[shared:])[:-1]) or split_extension(path)[1] for path in paths]
    for prefix, image in zip(prefixes, images, strict=True):
        longer_id = f"{prefix}_{image_id}"
        while longer_id in taken:
            longer_id += "_"
        taken.add(longer_id)
        for row in image:
            row.image_id = longer_id
            if ARCHIVE_ID.fullmatch(image_id):  # one photograph, whatever was done to its files
                row.links += (("image", image_id),)


def _distinct_masks(image: Image) -> list[Row]:
    kept: list[Row] = []
    for row in image:
        if not row.mask:
            continue
        first = next((other for other in kept if _is_repeat(other, row)), None)
        if first is None:
            kept.append(row)
        else:
            first.annotator = first.annotator or row.annotator
            first.tool, first.skill = first.tool or row.tool, first.skill or row.skill
    return kept


def _is_repeat(first: Row, second: Row) -> bool:
    """Equal files side by side, or under two annotators' names, are two opinions; the audit lists them."""
    two_annotators = bool(first.annotator and second.annotator and first.annotator != second.annotator)
    if first.region or second.region:
        return first.region == second.region and (
            not two_annotators or (first.root != second.root and first.mask == second.mask)
        )
    if _same_file(first.mask, second.mask):
        if two_annotators and first.root == second.root:
            raise UserError(
                f"{second.mask} is given as the mask of both {first.annotator} and {second.annotator}. "
                "One file is one annotator's: correct the path, or remove one of the two."
            )
        return True
    side_by_side = os.path.dirname(first.mask) == os.path.dirname(second.mask)  # noqa: PTH120
    return not side_by_side and not two_annotators and are_copies(first.mask, second.mask)


def _same_file(first: str, second: str) -> bool:
    try:
        return first == second or os.path.samefile(first, second)  # noqa: PTH121
    except OSError:
        return False


def _with_common_fields(kept: list[Row], image: Image) -> list[Row]:
    splits = _splits(image)
    if len(splits) > 1:
        raise UserError(
            f"The image {image[0].image_id} is in the splits {' and '.join(sorted(splits))} (according to "
            f"{some_of(sorted({row.root for row in image}))}). Keep it in one."
        )
    common: dict[str, object] = {
        "image": image[0].image,
        "split": "".join(splits),
        "metadata": {name: cell for row in image for name, cell in (row.metadata or {}).items()},
        "synthetic": max(row.synthetic for row in image),
        "source_id": max(row.source_id for row in image),
    }
    for name in "links", "name_links", "diagnoses", "files":
        common[name] = tuple({each: None for row in image for each in getattr(row, name)})
    for row in kept:
        for name, value in common.items():
            setattr(row, name, value)
    return kept


def _refuse_shared_masks(rows: Sequence[Row]) -> None:
    """Synthetic images may share the mask that they were made from."""
    owners: dict[str, Row] = {}
    for row in rows:
        if row.mask and not row.region and not row.synthetic:
            owner = owners.setdefault(row.mask, row)
            if owner is not row:
                raise UserError(
                    f"{row.mask} is given as the mask of two images, {owner.image_id} and {row.image_id}. "
                    "Correct one of the rows."
                )
