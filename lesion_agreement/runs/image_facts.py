"""`test_images.csv`: what a study knows of its test images beside their scores, for `analyze by=`."""

from pathlib import Path

import pandas as pd

from lesion_agreement.errors import UserError, refuse_newer
from lesion_agreement.io.spreadsheets import read_csv

FILE_NAME = "test_images.csv"
FORMAT_VERSION = 1
COLUMNS = ["test_set", "image_id", "by", "value"]


def read_test_images(study: Path) -> pd.DataFrame:
    if not (path := study / FILE_NAME).is_file():
        return pd.DataFrame(columns=COLUMNS, dtype=str)
    try:
        table = read_csv(path, COLUMNS)
        refuse_newer(path, table["format_version"].max(), FORMAT_VERSION)
        return table[COLUMNS]
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged, or not the one that train writes. Move it elsewhere.") from error
