"""Recognises what a folder holds."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lesion_agreement.data.discovery.exports.drawings import rows_of
from lesion_agreement.data.discovery.exports.recognise import find_drawings
from lesion_agreement.data.discovery.listing import JPEG_EXTENSIONS, Listing, split_extension
from lesion_agreement.data.discovery.manifest_file import HOW_TO_WRITE
from lesion_agreement.data.discovery.mask_files import read_mask_files
from lesion_agreement.data.discovery.names import is_no_person, why_not_lesion
from lesion_agreement.data.discovery.namesakes import are_copies
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError, some_of

logger = logging.getLogger(__name__)

_COPY_NUMBER = re.compile(r" \d+(?=\.\w+$)")


def read_folder(listing: Listing, label: Sequence[str]) -> list[Row]:
    drawings, pictures = find_drawings(listing)
    by_name = without_copies(read_mask_files(pictures))
    if not drawings:
        return by_name
    # An export often comes with a copy of its images, which is no mask whatever its folder is called.
    paired = (row for row in by_name if row.image and row.mask and not are_copies(row.image, row.mask))
    if other := next(paired, None):
        raise UserError(
            f"There are two readings of {other.root}: as an export of {drawings[0].layout} "
            f"({drawings[0].export.path}), and as mask files ({other.mask}). They may be the same masks. "
            "Choose with 'data.root=[IMAGES,EXPORT]' or 'data.root=[IMAGES,MASKS]'.\n" + HOW_TO_WRITE
        )
    rows = rows_of(drawings, pictures, label)
    drawn = {row.image for row in rows}
    images = {row.image: row for row in by_name if row.image and row.image not in drawn}
    return rows + [Row(row.image_id, path, split=row.split, root=row.root) for path, row in images.items()]


def without_copies(rows: list[Row]) -> list[Row]:
    """Leaves out the masks that would pass for a further annotator's: copies, and programs' results."""
    kept, left_out, seen = [], [], set()
    # Of one mask in two formats, the lossless one stays.
    for row in sorted(rows, key=lambda row: split_extension(row.mask)[1] in JPEG_EXTENSIONS):
        key = row.image or row.image_id, split_extension(row.mask)[0]
        if not row.mask or not (key in seen or is_no_person(row.annotator) or _is_numbered_copy(row.mask)):
            seen.add(key)
            kept.append(row)
            continue
        left_out.append(row.mask)
        if row.image:
            kept.append(Row(row.image_id, row.image, split=row.split, root=row.root))
    if left_out:
        logger.warning(
            "Leaving out %d masks that are named like copies or a program's results: %s. "
            "If they are annotators', rename them or write a manifest.",
            len(left_out),
            some_of(left_out, 3),
        )
    return kept


def _is_numbered_copy(path: str) -> bool:
    """macOS and iCloud name a copy `mask 2.png`. A second annotator's file would have other bytes."""
    original = _COPY_NUMBER.sub("", path)
    return original != path and Path(original).is_file() and are_copies(path, original)


def without_other_pictures(listing: Listing) -> Listing:
    """Leaves out, and logs, the pictures that are neither images nor annotators' lesion masks."""
    wrappers = listing.wrappers()
    reasons = [why_not_lesion(file.stem, file.folders[wrappers:]) for file in listing.pictures]
    if left_out := Counter(filter(None, reasons)):
        counts = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
        logger.info("%s: left out %s", listing.pictures[0].root, counts)
    kept = [file for file, reason in zip(listing.pictures, reasons, strict=True) if not reason]
    return Listing(kept, listing.others)
