"""Reads `data.corrections`: annotation tools' exports and folders of masks, and the image of each drawing."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lesion_agreement.data.checks import check_files
from lesion_agreement.data.decisions.lookup import KnownImage, KnownMask, Lookup
from lesion_agreement.data.decisions.requests import CODES, image_code, masks_code
from lesion_agreement.data.decisions.table import short_digests, short_path
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.grouping import grouped
from lesion_agreement.ingest.exports.drawings import rows_of
from lesion_agreement.ingest.exports.recognise import find_drawings
from lesion_agreement.ingest.listing import (
    File,
    Listing,
    id_of,
    match_key,
    scan_data,
    split_extension,
)
from lesion_agreement.ingest.manifest import as_table
from lesion_agreement.ingest.names import frame_of, own_name, role_of
from lesion_agreement.ingest.rows import Row
from lesion_agreement.ingest.search import Search

log = logging.getLogger(__name__)

_WHAT_IS_READ = (
    "Give Label Studio's JSON (not JSON-MIN), CVAT's export once it is unpacked, or a folder of masks that "
    "are named after their images."
)


class Correction(NamedTuple):
    image: KnownImage
    mask: KnownMask
    round: int  # the place of its root in data.corrections
    code: str  # of the masks that it answers, if it came from an export for redrawing
    paths: tuple[str, ...]  # else the ends of its path, the longest first, which may be that mask's too
    words: tuple[str, ...]  # and what may be that mask's annotator


class _Drawn(NamedTuple):
    row: Row  # whose image_id is only the name that it goes by
    round: int
    folders: tuple[str, ...] = ()


def refuse_inside_the_data(settings: DataSettings) -> None:
    search = Search(settings, "masks")
    for given in settings.corrections:
        path = given.expanduser().resolve()
        for root in (root.expanduser().resolve() for root in settings.root):
            inside = [each for each in (path, *path.parents) if each.is_relative_to(root)]
            if inside and not any(search.ignores(str(each)) for each in inside):
                raise UserError(
                    f"data.corrections={given} lies within data.root, where it would count as one more "
                    f"annotator. Move it out, or add data.ignore={path.name} to every command."
                )


def read_corrections(settings: DataSettings, lookup: Lookup, cache_dir: Path) -> list[Correction]:
    """Each is also added to its image's `corrections`."""
    drawn = [each for at, root in enumerate(settings.corrections) for each in _drawn(root, at, settings)]
    placed = _placed(drawn, lookup)
    corrections = []
    # An exported image is upright, whatever the original's tag and data.mask_orientation say.
    for is_coded, group in grouped(placed, lambda pair: bool(CODES.search(pair[0].row.image_id))).items():
        keys = settings.model_copy(update={"mask_orientation": None} if is_coded else {})
        rows = [
            replace(each.row, image=image.path, frame="displayed" if is_coded else each.row.frame)
            for each, image in group
        ]
        checked = check_files(as_table(rows).assign(number=range(len(rows))), keys, cache_dir)
        for row in checked.rows.assign(short=short_digests(checked.rows["digest"])).itertuples():
            each, image = group[row.number]
            if row.region and not row.area:  # CVAT's mask export has a blank for an image without a shape
                continue
            key = image.path, row.mask, row.annotator, checked.masks.digests[row.position]
            source = checked.masks.sources[row.position]
            mask = KnownMask(
                short_path(row.mask), row.short, row.annotator, source, key, row.digest, row.area
            )
            codes = CODES.search(each.row.image_id)
            image.corrections.append(mask)
            code = codes["masks"] if codes else ""
            corrections.append(Correction(image, mask, each.round, code, *_hints(each, image)))
    return sorted(corrections, key=lambda each: each.round)


def _drawn(given: Path, round: int, settings: DataSettings) -> Iterator[_Drawn]:
    root = given.expanduser().resolve()
    if not root.exists():
        raise UserError(f"data.corrections={given} does not exist. {_WHAT_IS_READ}")
    if root.is_dir():
        listing = scan_data(root)
    else:
        listing = Listing()
        listing.add(File(str(root), str(root), (), *split_extension(root.name)))
    drawings, pictures = find_drawings(listing)
    # A picture that an export names, and the JPEG beside a mask, is a copy of the image.
    named = {id_of(name) for drawing in drawings for name in drawing.image_names}
    lossless = {file.stem for file in pictures if not file.is_jpeg}
    masks = [
        file
        for file in pictures
        if role_of(file.folders) in (("mask",) if drawings else ("mask", ""))
        and file.stem not in named
        and not (file.is_jpeg and file.stem in lossless)
    ]
    if not drawings and not masks:
        raise UserError(f"data.corrections={given} holds no mask and no submitted outline. {_WHAT_IS_READ}")
    yield from (_Drawn(row, round) for row in rows_of(drawings, [], settings.label))
    for file in masks:
        row = Row(file.stem, mask=file.path, frame=frame_of(file.stem), root=str(root))
        yield _Drawn(row, round, (root.name, *file.folders))


def _placed(drawn: Sequence[_Drawn], lookup: Lookup) -> list[tuple[_Drawn, KnownImage]]:
    """With their images, but for those of images that are not in use."""
    if not drawn:
        return []
    by_code, by_mask = grouped(lookup.images, image_code), defaultdict(list)
    for image in lookup.images:
        for stem in {match_key(Path(row.mask).stem) for row in image.rows if not row.region}:
            by_mask[stem].append(image)
    placed, unknown, absent, unmasked = [], list[str](), list[str](), []
    for each in drawn:
        name = each.row.image_id
        if codes := CODES.search(name):
            images = by_code.get(codes["image"], [])
            images = [image for image in images if _has_code(image, codes["masks"])] or images
        else:
            images = by_mask.get(match_key(name), [])
            if len({image.image_id for image in images}) != 1:
                images = next(filter(None, map(lookup.named, _possible_ids(each))), [])
        if not images:
            (absent if codes else unknown).append(name if each.row.region else each.row.mask)
        elif images[0].masks:
            placed.append((each, images[0]))
        elif not any(row.mask for row in images[0].rows):
            unmasked.append(images[0].image_id)
    if unknown or len(absent) == len(drawn):
        raise UserError(
            f"These corrections are named after no image of the data: {some_of(unknown or absent)}. "
            f"Its images have ids such as {lookup.images[0].image_id}. {_WHAT_IS_READ}"
        )
    if absent:
        log.warning("Passing over %d corrections of images that are not in the data.", len(absent))
    if unmasked:
        log.warning(
            "%d corrections replace nothing, as their images have no mask: %s. Add new masks to data.root "
            "or data.extra.",
            len(unmasked),
            some_of(unmasked),
        )
    return placed


def _has_code(image: KnownImage, code: str) -> bool:
    return code in {masks_code(group) for group in (image.masks, *([mask] for mask in image.masks))}


def _possible_ids(each: _Drawn) -> list[str]:
    """For `a_1_mask`: itself, `a_1` and `a`; then its folder, as in `a/mask.png`."""
    name = each.row.image_id
    starts = [name[: gap.start()] for gap in re.finditer(r"[-_ .]+", name)][::-1]
    return [name, own_name(name), *starts, *each.folders[-1:]]


def _hints(each: _Drawn, image: KnownImage) -> tuple[tuple[str, ...], tuple[str, ...]]:
    name, folders = each.row.image_id, each.folders
    paths = [] if each.row.region else ["/".join((*folders[at:], name)) for at in range(len(folders) + 1)]
    words = each.row.annotator, *map(own_name, (name.removeprefix(image.image_id), *folders[::-1]))
    # The image's bare id says nothing, though one of its masks may have no other name.
    return tuple(path for path in paths if path != image.image_id), tuple(filter(None, words))
