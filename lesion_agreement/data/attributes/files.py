"""Which attribute masks and superpixel maps each image has. A missing file is unknown, not absent."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import are_copies
from lesion_agreement.ingest.manifest import load_manifest
from lesion_agreement.ingest.names import ATTRIBUTES, FILE_COLUMNS
from lesion_agreement.io.ledger import predictions_in


def find_attribute_files(settings: DataSettings) -> pd.DataFrame:
    """A row for each image with an attribute mask. The images need not be there, and no file is decoded.

    It has the manifest's columns, and a path or "" for each of FILE_COLUMNS.
    """
    manifest = load_manifest(settings, "attributes", need_images=False)
    table = manifest.merge(attribute_table(manifest), on="image_id")
    return table[(table[list(ATTRIBUTES)] != "").any(axis=1)].reset_index(drop=True)


def attribute_table(images: pd.DataFrame) -> pd.DataFrame:
    """image_id and FILE_COLUMNS, a row for each of a manifest's images."""
    predicted = cache(predictions_in)

    def only_file(row: Any, kind: str) -> str:
        paths = [path for found, path in row.files if found == kind]
        if len(paths) > 1:  # a prediction only fills a gap
            paths = [path for path in paths if Path(path).name not in predicted(Path(path).parent)] or paths
            if not are_copies(*paths):
                raise UserError(f"{row.image_id} has several files for {kind}: {some_of(paths)}. Keep one.")
        return paths[0] if paths else ""

    paths = [[row.image_id, *(only_file(row, kind) for kind in FILE_COLUMNS)] for row in images.itertuples()]
    return pd.DataFrame(paths, columns=["image_id", *FILE_COLUMNS], dtype=str)
