"""Turns the masks that were drawn for images that had none into data."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from PIL import Image

from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.decisions.corrections import Correction
from lesion_agreement.data.decisions.requests import outline_of
from lesion_agreement.io.outputs import Outputs
from lesion_agreement.io.spreadsheets import write_csv
from lesion_agreement.progress import Progress

log = logging.getLogger(__name__)


def file_first_masks(masks: Sequence[Correction], parent: Path) -> None:
    """Write them with a manifest that names their images, which their coded file names do not."""
    # Named by its contents, so that another round never replaces a folder that has become data.
    folder = parent / f"first_masks_{key_of([(each.image.code, each.mask.digest) for each in masks])[:8]}"
    if not (folder / "manifest.csv").exists():
        with Outputs(folder, "review", ["manifest.csv"]).writing() as staging:
            rows = [_write(each, staging) for each in Progress(masks, "Writing first masks")]
            write_csv(pd.DataFrame(rows).drop_duplicates(), staging / "manifest.csv")
    log.info("%d first masks are in %s. Add that folder to data.root.", len(masks), folder)


def _write(first: Correction, folder: Path) -> dict[str, str]:
    image, name = first.image, f"{first.image.code}_{first.mask.digest}.png"
    Image.fromarray(outline_of([first.mask])).save(folder / name)
    return {"id": image.image_id, "image": image.path, "mask": name, "mask_frame": "stored"}
