"""Which images show the same lesion or patient, and what is done when they lie on two sides of a split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesion_agreement.data.discovery.names import ARCHIVE_ID
from lesion_agreement.data.splits.duplicates import near_duplicates
from lesion_agreement.data.splits.parts import Overlap
from lesion_agreement.errors import UserError, some_of

_PAIRS_SHOWN = 20


class Pictured(Protocol):
    """A Dataset, or as much of one as its images are recognised by."""

    @property
    def images(self) -> pd.DataFrame:
        """With image_id, group and digest."""

    def thumbnails(self) -> NDArray[np.uint8]: ...


def find_cases(datasets: Sequence[Pictured], by_group: bool = True) -> NDArray[np.intp]:
    """A number for each image of the datasets in turn, shared by copies and by images of one group."""
    images = pd.concat([dataset.images for dataset in datasets], ignore_index=True)
    links = [near_duplicates(np.concatenate([dataset.thumbnails() for dataset in datasets]))]
    # Other ids, such as 001, name different images in different data sets.
    archive_ids = [name.upper() if ARCHIVE_ID.fullmatch(name) else "" for name in images["image_id"]]
    for names in (images["digest"], pd.Series(archive_ids), *([images["group"]] if by_group else [])):
        rows = pd.Series(images.index)[names != ""]
        links.append(np.column_stack([rows, rows.groupby(names).transform("first")]))
    first, second = np.concatenate(links).astype(np.intp).T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(images),) * 2)
    return connected_components(graph, directed=False)[1]


@dataclass(frozen=True)
class Resolution:
    """The images that stay on each side, and a sentence for the run's record where there was an overlap."""

    keep_training: NDArray[np.bool_]
    keep_test: NDArray[np.bool_]
    notes: list[str]


def resolve_overlap(
    training: pd.DataFrame, test: pd.DataFrame, test_name: str, choice: Overlap
) -> Resolution:
    """Apply `data.overlap` to two tables of images with the columns `image_id`, `group` and `case`."""
    in_test = training["case"].isin(test["case"]).to_numpy()
    in_training = test["case"].isin(training["case"]).to_numpy()
    notes = []
    if in_training.any():
        if choice == "stop":
            raise UserError(_overlap_message(training[in_test], test[in_training], test_name))
        action, affected = {
            "drop_from_training": ("Dropped from training", training[in_test]),
            "drop_from_test": (f"Dropped from {test_name}", test[in_training]),
            "keep": (f"Kept in {test_name}", test[in_training]),
        }[choice]
        notes.append(
            f"{action} (data.overlap={choice}), {len(affected)} images of lesions or patients that are in "
            f"both the training data and {test_name}: {', '.join(affected['image_id'])}"
        )
    resolution = Resolution(
        ~in_test | (choice != "drop_from_training"), ~in_training | (choice != "drop_from_test"), notes
    )
    if not (resolution.keep_training.any() and resolution.keep_test.any()):
        raise UserError(
            f"data.overlap={choice} leaves no image: {test_name} and the training data are the same."
        )
    return resolution


def _overlap_message(training: pd.DataFrame, test: pd.DataFrame, test_name: str) -> str:
    partners = training.groupby("case")
    lines = []
    for image in test.head(_PAIRS_SHOWN).itertuples():
        others = partners.get_group(image.case)
        same_group = image.group and (others["group"] == image.group).any()
        reason = f"group {image.group}" if same_group else "the same picture"
        lines.append(f"  {image.image_id} ~ {some_of(others['image_id'], 3)} ({reason})")
    if len(test) > _PAIRS_SHOWN:
        lines.append(f"  and {len(test) - _PAIRS_SHOWN} more")
    return "\n".join(
        [
            f"The training data has {len(test)} of the images of {test_name}, which flatters the scores:",
            *lines,
            "Choose one; the run records it:",
            "  data.overlap=drop_from_training",
            "  data.overlap=drop_from_test",
            "  data.overlap=keep    (for a published split, as it is)",
        ]
    )
