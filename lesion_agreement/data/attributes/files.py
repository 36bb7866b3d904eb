"""Which attribute masks and superpixel maps each image has. A missing file is unknown, not absent."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.manifest import refuse_twins
from lesion_agreement.ingest.names import ATTRIBUTES, SUPERPIXELS
from lesion_agreement.ingest.namesakes import are_copies
from lesion_agreement.ingest.pipeline import discover
from lesion_agreement.ingest.rows import Row
from lesion_agreement.io.ledger import predictions_in

__all__ = ["ATTRIBUTES", "FILE_COLUMNS", "SUPERPIXELS", "attribute_table", "find_attribute_files"]

FILE_COLUMNS = (*ATTRIBUTES, SUPERPIXELS)


def find_attribute_files(settings: DataSettings) -> pd.DataFrame:
    """A row for each image with an attribute mask. The images need not be there, and no file is decoded.

    The columns are image_id, a path or "" for each of ATTRIBUTES and for superpixels, and then image,
    group, split and synthetic.
    """
    rows = discover(settings, "attributes", need_images=False)
    refuse_twins(rows)
    table = attribute_table(rows)
    for column in "image", "group", "split", "synthetic", "links", "metadata":
        table[column] = [getattr(row, column) for row in rows]
    return table[(table[list(ATTRIBUTES)] != "").any(axis=1)].reset_index(drop=True)


def attribute_table(rows: Sequence[Row]) -> pd.DataFrame:
    """image_id and FILE_COLUMNS, a row for each of `rows`."""
    predicted = cache(predictions_in)
    paths = [[row.image_id, *(_only_file(row, kind, predicted) for kind in FILE_COLUMNS)] for row in rows]
    return pd.DataFrame(paths, columns=["image_id", *FILE_COLUMNS], dtype=str)


def _only_file(row: Row, kind: str, predicted: Callable[[Path], set[str]]) -> str:
    paths = [path for found, path in row.files if found == kind]
    if len(paths) > 1:  # a prediction only fills a gap
        paths = [path for path in paths if Path(path).name not in predicted(Path(path).parent)] or paths
        if not are_copies(*paths):
            raise UserError(f"{row.image_id} has several files for {kind}: {some_of(paths)}. Keep one.")
    return paths[0] if paths else ""
