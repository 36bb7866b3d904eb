"""Sets aside what is neither an image nor a lesion mask, and gives each image its attribute files."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.layouts import OTHER_PICTURES
from lesion_agreement.ingest.listing import File, file_name, id_of, match_key
from lesion_agreement.ingest.names import ATTRIBUTES, SUPERPIXELS, holds_other_pictures, split_of
from lesion_agreement.ingest.namesakes import PictureIndex, image_files
from lesion_agreement.ingest.rows import Row, by_image
from lesion_agreement.ingest.search import Search

logger = logging.getLogger(__name__)

_SPELLINGS = {name.removesuffix("s"): name for name in (*ATTRIBUTES, SUPERPIXELS)}


class AttributeFile(NamedTuple):
    file: File
    image_id: str
    kind: str  # as written


def set_aside(
    pictures: Sequence[File], wrappers: int, search: Search
) -> tuple[list[File], list[AttributeFile]]:
    """The pictures that may be images or lesion masks, and the attribute files if the task reads them."""
    kept, attribute_files = [], []
    stated = [*search.images, *search.masks]
    for file in pictures:
        kind, fields = OTHER_PICTURES.first(file) or ("", {})
        folder = next(filter(holds_other_pictures, file.folders[wrappers:]), "")
        for pattern in stated:
            # A wildcard does not reach into a folder of overlays, but its name does.
            if (own := pattern.match(file)) and folder.lower() in pattern.text.lower():
                folder = ""
                kind, fields = ("attribute masks", own) if "attribute" in own else (kind, fields)
        if folder:
            kind, fields = f"pictures in {re.sub(r'^IMD[0-9]+', '*', folder)}", {}
        if not kind:
            kept.append(file)
        elif fields and search.needs_attributes:
            attribute_files.append(AttributeFile(file, fields["id"], fields["attribute"]))
        else:
            search.passed_over[kind] += 1
    return kept, attribute_files


def add_attribute_files(rows: list[Row], files: Sequence[AttributeFile], images_are_listed: bool) -> None:
    """A mask whose image is not among the rows gets a row of its own, unless a manifest chose the images."""
    if not files:
        return
    index, owners = PictureIndex(image_files(row for row in rows if row.image)), by_image(rows)
    imageless: dict[str, Row] = {}
    kinds = [_SPELLINGS.get(re.sub(r"[- ]", "_", each.kind.lower()).removesuffix("s")) for each in files]
    if unknown := [file_name(each.file.path) for each, kind in zip(files, kinds, strict=True) if not kind]:
        if not set(kinds) & set(ATTRIBUTES):
            raise UserError(f"{some_of(unknown, 3)}: the attributes must be among {', '.join(ATTRIBUTES)}.")
        logger.warning(
            "Leaving out %d masks of none of the five attributes: %s", len(unknown), some_of(unknown)
        )
    for (file, image_id, _), kind in zip(files, kinds, strict=True):
        if not kind:
            continue
        if image := index.image_of(file, image_id):
            found = owners[image.path]
        elif images_are_listed or (kind == SUPERPIXELS and owners):
            continue
        else:
            split = split_of(file.root, file.folders)
            new = Row(id_of(image_id), split=split, root=file.root, folders=file.folders)
            found = [imageless.setdefault(match_key(image_id), new)]
        for row in found:
            row.files += ((kind, file.path),)
    rows += imageless.values()
