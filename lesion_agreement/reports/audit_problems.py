"""Everything in the data that deserves a look, as one table."""

import os
from pathlib import Path

import pandas as pd

from lesion_agreement.data.agreement.oddities import oddities
from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.splits.fingerprints import Fingerprints


def problem_table(dataset: Dataset) -> pd.DataFrame:
    """`kind, file, detail`."""
    paths = list(dataset.images["path"])
    rows = [
        *(("skipped files", problem.path, problem.cause) for problem in dataset.skipped),
        *(("odd masks", problem.path, problem.cause) for problem in oddities(dataset)),
        *(
            ("near-duplicate images", paths[second], f"shows the same picture as {paths[first]}")
            for first, second in Fingerprints.of(dataset).copies
        ),
    ]
    return without_folders(pd.DataFrame(rows, columns=["kind", "file", "detail"], dtype=str), dataset)


def without_folders(texts: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Make paths start at the data's folder, so that a report can be passed on."""
    try:
        top = Path(os.path.commonpath([*dataset.images["path"], *dataset.masks["path"]]))
    except ValueError:  # on different drives
        top = Path()
    return texts if top == top.parent else texts.map(lambda text: text.replace(f"{top}{os.sep}", ""))
