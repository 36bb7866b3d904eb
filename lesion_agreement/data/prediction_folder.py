"""The files that `predict` writes. A folder holds one model's masks at a time."""

import io
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import match_key
from lesion_agreement.io.ledger import read_ledger
from lesion_agreement.io.outputs import Outputs

OUTLINES = "outlines"


def png_bytes(levels: NDArray, orientation: int) -> bytes:
    """Stored pixels, for the scorer, with the image's EXIF orientation, for viewers. True is white."""
    levels = levels.view(np.uint8) * np.uint8(255) if levels.dtype == bool else levels
    if orientation == 1:
        return cv2.imencode(".png", levels)[1].tobytes()  # three times as fast as Pillow
    tags, file = Image.Exif(), io.BytesIO()
    tags[ExifTags.Base.Orientation] = orientation
    Image.fromarray(levels).save(file, "PNG", exif=tags, compress_level=1)
    return file.getvalue()


def file_names(image_ids: Collection[str], patterns: Sequence[str]) -> list[str]:
    """In a pattern, `{}` stands for the image's id."""
    if patterns and (unfit := [id for id in image_ids if re.search(r"[\\/]", id)]):
        raise UserError(f"These ids cannot name a file: {some_of(unfit)}. Remove their slashes.")
    return [pattern.format(id) for id in image_ids for pattern in patterns]


def prediction_outputs(
    folder: Path,
    model: str,
    images: Mapping[str, str],
    per_image: Sequence[str] = (),
    tables: Sequence[str] = (),
) -> Outputs:
    """The predictions for `images`, by id. Those for other images stay, if `model` made them too.

    `model` identifies all that decides the predictions. `per_image` and `tables` name all that the task may
    write. Those of the first that lie in no subfolder are the submission, which only one model may fill.
    """
    names = [*file_names(images, per_image), *tables]
    coming, entries = set(map(match_key, names)), read_ledger(folder)
    submission = [name.format("[!.]*") for name in per_image if "/" not in name]
    others = []
    for file in folder.glob("*"):
        if any(fnmatchcase(file.name.lower(), form) for form in submission):
            if match_key(file.name) in coming or file.name not in entries:
                names.append(file.name)  # ours is replaced in any letter case, and a user's is in the way
            elif entries[file.name].source != model:
                others.append(file.name)
    if others:
        raise UserError(
            f"output_dir={folder} holds masks of other images, made from other inputs or options: "
            f"{some_of(sorted(others))}. Choose another output_dir, or predict these images too."
        )
    return Outputs(folder, "predict", names, list(images.values()), only_names=True, source=model)
