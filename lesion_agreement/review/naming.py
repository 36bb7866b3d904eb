"""What images and annotators are called in a page or an export, and the table that tells the codes."""

from pathlib import Path

import pandas as pd

from lesion_agreement.data.dataset import Dataset
from lesion_agreement.data.decisions.changes import CORRECTED
from lesion_agreement.data.decisions.lookup import KnownImage, known_images
from lesion_agreement.ingest.names import ARCHIVE_ID
from lesion_agreement.io.spreadsheets import write_csv

CODE_TABLE = "codes_do_not_send.csv"
FORMAT_VERSION = 1


def shown_id(image: KnownImage, names: bool) -> str:
    """An ISIC id is public, and any other may hold a patient's name."""
    return image.image_id if names or ARCHIVE_ID.fullmatch(image.image_id) else image.code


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
        for image in known_images(dataset).values():
            rows += [(image.code, image.image_id, "", image.path)] if image.code else []
            rows += [(mask.codes[0], mask.name, image.image_id, mask.path) for mask in image.masks]
        present = set(dataset.masks["annotator"])
        rows += [(code, name, "", "") for name, code in annotator_codes(dataset).items() if name in present]
    table = pd.DataFrame(rows, columns=["code", "name", "of_image", "file"]).drop_duplicates()
    write_csv(table.assign(format_version=FORMAT_VERSION), path)
