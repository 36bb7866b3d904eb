"""What images and annotators are called in a page or an export, and the table that tells the codes."""

from pathlib import Path

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.changes import CORRECTED
from lesion_agreement.data.decisions.codes import image_codes, mask_codes
from lesion_agreement.data.decisions.table import mask_names
from lesion_agreement.ingest.names import ARCHIVE_ID
from lesion_agreement.io.spreadsheets import write_csv

CODE_TABLE = "codes_do_not_send.csv"
FORMAT_VERSION = 1


def shown_id(image_id: str, code: str, names: bool) -> str:
    """An ISIC id is public, and any other may hold a patient's name."""
    return image_id if names or ARCHIVE_ID.fullmatch(image_id) else code


def annotator_codes(dataset: Dataset) -> dict[str, str]:
    """A number for each annotator, whose name may be any folder's. No filter changes the numbers."""
    annotators = sorted(set(dataset.manifest["annotator"]) - {""})
    codes = {name: f"Rater {number}" for number, name in enumerate(annotators, start=1)}
    corrected = {f"{name} {CORRECTED}": f"{code} {CORRECTED}" for name, code in codes.items()}
    return {CORRECTED: CORRECTED} | corrected | codes


def write_code_table(path: Path, *datasets: Dataset) -> None:
    """Write every code of these data sets with its real name, so that one table serves all their pages."""
    rows = []
    for dataset in dict.fromkeys(datasets):
        files = dict(zip(dataset.manifest["image_id"], dataset.manifest["image"], strict=True))
        rows += [(code, name, "", files[name]) for name, code in image_codes(dataset).items()]
        masks = dataset.masks
        rows += zip(mask_codes(dataset), mask_names(dataset), masks["image_id"], masks["path"], strict=True)
        present = set(masks["annotator"])
        rows += [(code, name, "", "") for name, code in annotator_codes(dataset).items() if name in present]
    table = pd.DataFrame(rows, columns=["code", "name", "of_image", "file"]).drop_duplicates()
    write_csv(table.assign(format_version=FORMAT_VERSION), path)
