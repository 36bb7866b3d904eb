"""Which masks are the truth: the manifest that training reads, where the images may be absent."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from lesion_agreement.data.dataset import filtered, with_enough_masks
from lesion_agreement.data.id_lists import read_ids
from lesion_agreement.data.layouts.combine import combine
from lesion_agreement.data.layouts.folder import without_other_pictures
from lesion_agreement.data.layouts.listing import JPEG_EXTENSIONS, joined, scan
from lesion_agreement.data.layouts.mask_files import read_mask_files
from lesion_agreement.data.layouts.metadata import add_metadata, fill_groups
from lesion_agreement.data.layouts.roots import file_kind, tables_of_kind
from lesion_agreement.data.layouts.rows import Row
from lesion_agreement.data.manifest import COLUMNS, load_manifest
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of

log = logging.getLogger(__name__)


def load_truth(data: DataSettings, split: str | None, ids: Path | None) -> tuple[pd.DataFrame, str]:
    """The manifest's rows that are to be scored, and the name of their split.

    The predictions have no say in this, or leaving a hard image out would raise the score.
    """
    try:
        rows = load_manifest(data.root, data.label)
    except UserError:
        alone = _masks_alone([root.expanduser().absolute() for root in data.root])
        if not alone:
            raise
        rows = pd.DataFrame(map(asdict, alone), columns=list(COLUMNS), dtype=str)
    rows = rows.sort_values(["image_id", "annotator", "mask"], ignore_index=True)

    named = [name for name in ("test", "validation", "train") if (rows["split"] == name).any()]
    if split is None:
        split = named[0] if named and named[0] != "train" and not ids else "all"
    if split != "all":
        if split not in named:
            raise UserError(f"split={split}, but the data has only: {', '.join([*named, 'all'])}.")
        rows = rows[rows["split"] == split]
        log.info("Scoring the data's %s split; split= chooses another, or all.", split)
    if ids:
        wanted = read_ids(ids.expanduser())
        if absent := sorted(wanted - set(rows["image_id"])):
            raise UserError(f"{ids} lists {some_of(absent)}, which the data (split={split}) does not hold.")
        rows = rows[rows["image_id"].isin(wanted)]
    return with_enough_masks(filtered(rows, data), data), split


def _masks_alone(roots: Sequence[Path]) -> list[Row]:
    """The rows of folders that hold masks and no images. Empty for any other roots."""
    folders = [root for root in roots if root.is_dir()]
    tables = [root for root in roots if root not in folders]
    if not folders or not all(table.is_file() and file_kind(table) == "metadata" for table in tables):
        return []
    listings = [without_other_pictures(scan(folder)) for folder in folders]
    listing = listings[0] if len(listings) == 1 else joined(listings)
    pictures = listing.pictures
    rows = read_mask_files(pictures)
    if not any(row.mask for row in rows) and not {file.extension for file in pictures} & JPEG_EXTENSIONS:
        # No name says what they are, but they were given as the truth. The reader refuses photographs.
        rows = read_mask_files([file._replace(folders=("masks", *file.folders)) for file in pictures])
    if any(row.image for row in rows):
        return []
    rows = combine(rows)
    for table in dict.fromkeys(tables + tables_of_kind(listing.others, "metadata")):
        add_metadata(rows, table)
    fill_groups(rows)
    return rows
