"""Writes `decisions.csv` as the review page does, for simulated reviewers."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from lesion_agreement.data.decisions.table import COLUMNS, FORMAT_VERSION, LONGEST_CELL, Decision
from lesion_agreement.io.spreadsheets import write_csv


def write_decisions(rows: Iterable[Decision], path: Path) -> None:
    records = []
    for row in rows:
        parts = textwrap.wrap(row.outline, LONGEST_CELL, break_on_hyphens=False)
        cells = {f"outline_{at}".removesuffix("_1"): part for at, part in enumerate(parts, start=1)}
        records.append(dict(zip(COLUMNS, (*row[:-2], FORMAT_VERSION), strict=True)) | cells)
    write_csv(pd.DataFrame(records, columns=max(records, key=len, default=COLUMNS)), path)
