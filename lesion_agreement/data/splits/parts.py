"""Training, validation and holdout parts that depend only on the seed, the image ids and classes."""

import hashlib
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from lesion_agreement.data.settings import DataSettings, Paths
from lesion_agreement.errors import UserError
from lesion_agreement.grouping import grouped
from lesion_agreement.settings import FROM_CONF, defaults_from

Overlap = Literal["stop", "drop_from_training", "drop_from_test", "keep"]


@defaults_from("data/default", "data")
class SplitDataSettings(DataSettings):
    """All the `data.*` keys of `conf/data`: which files are read, and how they are split."""

    extra: Paths = FROM_CONF  # for training only
    split_seed: int = Field(FROM_CONF, ge=0)
    fold: int = Field(FROM_CONF, ge=0)
    val_fraction: float = Field(FROM_CONF, gt=0, lt=1)
    test_fraction: float = Field(FROM_CONF, ge=0, lt=1)
    always_hold_out: bool = FROM_CONF
    overlap: Overlap = FROM_CONF


def split_images(
    images: pd.DataFrame,
    cases: NDArray[np.intp],
    settings: SplitDataSettings,
    hold_out: bool,
    by_class: bool = False,
) -> NDArray[np.object_]:
    """`train`, `validation` or `holdout` for each of `images` (columns `image_id` and `split`).

    Images with one number in `cases` stay together. A validation part that the data names is kept, and
    the holdout then comes from the rest. `by_class` tries to give every part each class of `label`.
    """
    given = images["split"].to_numpy(dtype=object)
    table = pd.DataFrame({"image_id": images["image_id"].to_numpy(dtype=object), "case": cases})
    table["label"] = images["label"].to_numpy(dtype=object) if by_class else ""
    named_validation = np.isin(cases, cases[given == "validation"])
    parts = np.where(named_validation & (given != "train"), "validation", "train").astype(object)
    if hold_out:
        salt = f"holdout/{settings.split_seed}"
        further_parts = 1 if named_validation.any() else 2
        parts[_draw(table[~named_validation], settings.test_fraction, salt, further_parts)] = "holdout"
    if not named_validation.any():
        salt = f"validation/{settings.split_seed}/{settings.fold}"
        parts[_draw(table[parts == "train"], settings.val_fraction, salt, 1)] = "validation"

    if needed := {"train", "validation", *(["holdout"] if hold_out else [])} - set(parts):
        raise UserError(
            f"{len(images)} images of {len(set(cases))} separate lesions or patients leave none for "
            f"{' or '.join(sorted(needed))}. Add images, or change data.val_fraction and data.test_fraction."
        )
    return parts


def shuffle_key(salt: str, image_id: str) -> bytes:
    """A sort key that shuffles ids the same way on every machine and library version."""
    return hashlib.sha256(f"{salt}/{image_id}".encode()).digest()


class _Case(NamedTuple):
    rows: list[int]
    classes: set[str]


def _draw(table: pd.DataFrame, fraction: float, salt: str, further_parts: int) -> list[int]:
    """Rows of whole cases, as near to `fraction` of the table as they come, and never all of it.

    The plain draw stands unless it leaves a class out of this part or of those that the rest must fill.
    """
    cases = grouped(table.itertuples(), lambda image: image.case).values()
    shuffled = [
        _Case([image.Index for image in own], {image.label for image in own} - {""})
        for own in sorted(cases, key=lambda own: shuffle_key(salt, min(image.image_id for image in own)))
    ]
    if len(shuffled) < 2:
        return []

    wanted = min(max(1, round(fraction * len(table))), len(table) - 1)
    counts = Counter(name for case in shuffled for name in case.classes)
    spare = {name: max(0, count - further_parts) for name, count in counts.items()}  # for this part to take

    def fill(offered: list[_Case], limits: dict[str, int], one_of_each: list[_Case]) -> list[_Case]:
        rarest_first = sorted(limits, key=lambda name: (counts[name], name))
        offers = [(case, name) for name in rarest_first for case in one_of_each if name in case.classes]
        drawn: dict[int, _Case] = {}
        room, taken = wanted, Counter[str]()
        for case, needed in [*offers, *((case, "") for case in offered)]:
            fits = len(case.rows) <= room and all(taken[name] < limits[name] for name in case.classes)
            if fits and not taken[needed] and case.rows[0] not in drawn:
                drawn[case.rows[0]] = case
                room -= len(case.rows)
                taken.update(case.classes)
        return list(drawn.values()) or [min(offered, key=lambda case: len(case.rows))]

    def gaps(drawn: list[_Case]) -> tuple[int, int]:
        """Classes that are lost to training, which is worst, and to the other parts."""
        taken = Counter(name for case in drawn for name in case.classes)
        lost = sum(taken[name] == count for name, count in counts.items())
        return lost, sum(spare[name] > 0 and not 0 < taken[name] <= spare[name] for name in counts)

    drawn = fill(shuffled, counts, [])
    if any(gaps(drawn)):
        smallest_first = sorted(shuffled, key=lambda case: len(case.rows))
        drawn = min(drawn, fill(shuffled, spare, shuffled), fill(shuffled, spare, smallest_first), key=gaps)
    return [row for case in drawn for row in case.rows]
