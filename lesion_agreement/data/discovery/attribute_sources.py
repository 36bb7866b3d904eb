"""Gives each image its attribute masks and its superpixel map, named as in the challenge's Task 2."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from lesion_agreement.data.discovery.folder_splits import settle_splits
from lesion_agreement.data.discovery.image_roots import Sources, image_files
from lesion_agreement.data.discovery.listing import File, Listing, id_of, match_key
from lesion_agreement.data.discovery.names import ATTRIBUTES, SUPERPIXELS, split_of, why_not_lesion
from lesion_agreement.data.discovery.namesakes import PictureIndex
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError, some_of

logger = logging.getLogger(__name__)

_NAME = re.compile(r"(?P<id>.+)_(?:attribute_(?P<attribute>.+)|superpixels)", re.I)
_SPELLINGS = {name.removesuffix("s"): name for name in ATTRIBUTES}


def add_attribute_files(rows: list[Row], sources: Sources) -> None:
    """A mask whose image is not among the rows gets a row of its own, unless a manifest chose the images."""
    index = PictureIndex(image_files(rows))
    by_image: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_image[row.image].append(row)
    listed = {Path(row.root) for row in rows if row.files}  # there an empty cell is unknown
    listings = [listing for folder, listing in sources.folders.items() if folder not in listed]
    imageless: dict[str, Row] = {}
    for file, image_id, kind in _named_files(listings):
        if image := index.image_of(file, image_id):
            owners = by_image[image.path]
        elif sources.manifests or (kind == SUPERPIXELS and by_image):
            continue
        else:
            new = Row(id_of(image_id), split=split_of(file.root, file.folders), root=file.root)
            owners = [imageless.setdefault(match_key(image_id), new)]
        for row in owners:
            row.files += ((kind, file.path),)
    settle_splits(list(imageless.values()))
    rows += imageless.values()


def _named_files(listings: list[Listing]) -> list[tuple[File, str, str]]:
    found, unknown = [], []
    for listing in listings:
        wrappers = listing.wrappers()
        for file in listing.pictures:
            match = _NAME.fullmatch(file.stem)
            if not match or why_not_lesion("", file.folders[wrappers:]):
                continue
            written = re.sub(r"[- ]", "_", (match["attribute"] or "").lower())
            if kind := _SPELLINGS.get(written.removesuffix("s")) if written else SUPERPIXELS:
                found.append((file, match["id"], kind))
            else:
                unknown.append(Path(file.path).name)
    if unknown and not any(kind != SUPERPIXELS for _, _, kind in found):
        raise UserError(f"{some_of(unknown, 3)}: the attributes must be among {', '.join(ATTRIBUTES)}.")
    if unknown:
        logger.warning(
            "Leaving out %d masks of none of the five attributes: %s", len(unknown), some_of(unknown)
        )
    return found
