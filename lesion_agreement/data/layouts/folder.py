"""Recognises what a folder holds."""

import logging
from collections import Counter
from collections.abc import Sequence

from lesion_agreement.data.layouts.listing import Listing
from lesion_agreement.data.layouts.mask_files import read_mask_files
from lesion_agreement.data.layouts.names import why_not_lesion
from lesion_agreement.data.layouts.rows import Row

logger = logging.getLogger(__name__)


def read_folder(listing: Listing, label: Sequence[str], exports_only: bool = False) -> list[Row]:
    return read_mask_files(listing.pictures)


def without_other_pictures(listing: Listing) -> Listing:
    """Leaves out, and logs, the pictures that are neither images nor annotators' lesion masks."""
    reasons = [why_not_lesion(file.stem, file.folders) for file in listing.pictures]
    if left_out := Counter(filter(None, reasons)):
        counts = ", ".join(f"{count} {reason}" for reason, count in left_out.items())
        logger.info("%s: left out %s", listing.pictures[0].root, counts)
    kept = [file for file, reason in zip(listing.pictures, reasons, strict=True) if not reason]
    return Listing(kept, listing.others)
