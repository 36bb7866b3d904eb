"""Training, validation and holdout parts that depend only on the split's seed and the image ids."""

import hashlib
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from lesion_agreement.data.settings import DataSettings, Paths
from lesion_agreement.errors import UserError

Overlap = Literal["stop", "drop_from_training", "drop_from_test", "keep"]


class SplitDataSettings(DataSettings):
    """All the `data.*` keys of `conf/data`: which files are read, and how they are split."""

    extra: Paths = ()  # for training only
    split_seed: int = Field(0, ge=0)
    fold: int = Field(0, ge=0)
    val_fraction: float = Field(0.2, gt=0, lt=1)
    test_fraction: float = Field(0.2, ge=0, lt=1)
    always_hold_out: bool = False
    overlap: Overlap = "stop"


def split_images(
    images: pd.DataFrame, cases: NDArray[np.intp], settings: SplitDataSettings, hold_out: bool
) -> NDArray[np.object_]:
    """`train`, `validation` or `holdout` for each of `images` (columns `image_id` and `split`).

    Images with one number in `cases` stay together. A validation part that the data names is kept, and
    the holdout then comes from the rest.
    """
    given = images["split"].to_numpy(dtype=object)
    table = pd.DataFrame({"image_id": images["image_id"].to_numpy(dtype=object), "case": cases})
    named_validation = np.isin(cases, cases[given == "validation"])
    parts = np.where(named_validation & (given != "train"), "validation", "train").astype(object)
    if hold_out:
        salt = f"holdout/{settings.split_seed}"
        parts[_draw(table[~named_validation], settings.test_fraction, salt)] = "holdout"
    if not named_validation.any():
        salt = f"validation/{settings.split_seed}/{settings.fold}"
        parts[_draw(table[parts == "train"], settings.val_fraction, salt)] = "validation"

    if needed := {"train", "validation", *(["holdout"] if hold_out else [])} - set(parts):
        raise UserError(
            f"{len(images)} images of {len(set(cases))} separate lesions or patients leave none for "
            f"{' or '.join(sorted(needed))}. Add images, or change data.val_fraction and data.test_fraction."
        )
    return parts


def shuffle_key(salt: str, image_id: str) -> bytes:
    """A sort key that shuffles ids the same way on every machine and library version."""
    return hashlib.sha256(f"{salt}/{image_id}".encode()).digest()


def _draw(table: pd.DataFrame, fraction: float, salt: str) -> list[int]:
    """Rows of whole cases, as near to `fraction` of the table as they come, and never all of it."""
    members: dict[int, list[int]] = {}
    order = sorted(zip(table["image_id"], table["case"], table.index, strict=True))
    first_ids: dict[int, str] = {}
    for image_id, case, row in order:
        members.setdefault(case, []).append(row)
        first_ids.setdefault(case, image_id)
    shuffled = [members[case] for case in sorted(members, key=lambda c: shuffle_key(salt, first_ids[c]))]
    if len(shuffled) < 2:
        return []

    wanted = min(max(1, round(fraction * len(table))), len(table) - 1)
    drawn: list[int] = []
    for rows in shuffled:
        if len(drawn) + len(rows) <= wanted:
            drawn += rows
    return drawn or min(shuffled, key=len)
