"""Sets aside what is neither an image nor a lesion mask, and gives each image its attribute files."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from lesion_agreement.errors import some_of
from lesion_agreement.ingest.layouts import OTHER_PICTURES
from lesion_agreement.ingest.listing import File, file_name, id_of, match_key, shared_depth
from lesion_agreement.ingest.names import FILE_COLUMNS, SUPERPIXELS, holds_other_pictures
from lesion_agreement.ingest.namesakes import PictureIndex
from lesion_agreement.ingest.search import Row, Search, by_image

logger = logging.getLogger(__name__)

_SPELLINGS = {name.removesuffix("s"): name for name in FILE_COLUMNS}


class AttributeFile(NamedTuple):
    file: File
    image_id: str
    kind: str  # one of FILE_COLUMNS, or "" for another attribute


def set_aside(pictures: Sequence[File], search: Search) -> tuple[list[File], list[AttributeFile]]:
    """Of one root's pictures, those that may be images or lesion masks, and the attribute files."""
    kept, attribute_files = [], []
    stated = [*search.images, *search.masks]
    # The folders that hold everything are the data set's, even one called melanoma_prediction.
    wrappers = shared_depth(file.folders for file in pictures)
    for file in pictures:
        kind, fields = OTHER_PICTURES.first(file.stem)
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
        elif "attribute" in fields and search.needs_attributes:
            spelling = re.sub(r"[- ]", "_", fields["attribute"].lower()).removesuffix("s")
            attribute_files.append(AttributeFile(file, fields["id"], _SPELLINGS.get(spelling, "")))
        else:
            search.passed_over[kind] += 1
    return kept, attribute_files


def add_attribute_files(rows: list[Row], files: Sequence[AttributeFile], images_are_listed: bool) -> None:
    """A mask whose image is not among the rows gets a row of its own, unless a manifest chose the images."""
    if unknown := [file_name(each.file.path) for each in files if not each.kind]:
        logger.warning("Leaving out %d masks of other attributes: %s", len(unknown), some_of(unknown))
    index, owners = PictureIndex.of_rows(row for row in rows if row.image), by_image(rows)
    imageless: dict[str, Row] = {}
    for file, image_id, kind in (each for each in files if each.kind):
        if image := index.image_of(file, image_id):
            found = owners[image.path]
        elif images_are_listed or (kind == SUPERPIXELS and owners):
            continue
        else:
            new = Row(id_of(image_id), root=file.root, folders=file.folders)
            found = [imageless.setdefault(match_key(image_id), new)]
        for row in found:
            row.files += ((kind, file.path),)
    rows += imageless.values()
