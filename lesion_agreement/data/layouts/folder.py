"""Recognises what a folder holds."""

import logging
import os
from collections import Counter
from collections.abc import Sequence

from lesion_agreement.data.layouts.exports.drawings import rows_of
from lesion_agreement.data.layouts.exports.recognise import find_drawings
from lesion_agreement.data.layouts.listing import Listing
from lesion_agreement.data.layouts.manifest_file import HOW_TO_WRITE
from lesion_agreement.data.layouts.mask_files import read_mask_files
from lesion_agreement.data.layouts.names import why_not_lesion
from lesion_agreement.data.layouts.namesakes import are_copies
from lesion_agreement.data.layouts.rows import Row
from lesion_agreement.errors import UserError

logger = logging.getLogger(__name__)


def read_folder(listing: Listing, label: Sequence[str]) -> list[Row]:
    drawings, pictures = find_drawings(listing)
    by_name = read_mask_files(pictures)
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


def without_other_pictures(listing: Listing) -> Listing:
    """Leaves out, and logs, the pictures that are neither images nor annotators' lesion masks."""
    # A folder that holds everything is the data set's, even if it is called melanoma_prediction.
    wrappers = len(os.path.commonprefix([file.folders for file in listing.pictures]))  # noqa: RUF071
    reasons = [why_not_lesion(file.stem, file.folders[wrappers:]) for file in listing.pictures]
    if left_out := Counter(filter(None, reasons)):
        counts = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
        logger.info("%s: left out %s", listing.pictures[0].root, counts)
    kept = [file for file, reason in zip(listing.pictures, reasons, strict=True) if not reason]
    return Listing(kept, listing.others)
