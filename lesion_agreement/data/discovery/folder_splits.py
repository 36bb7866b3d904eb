"""Splits that folders' names give, judged over all the images: one name alone splits nothing."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lesion_agreement.data.discovery.listing import path_parts
from lesion_agreement.data.discovery.names import CHALLENGE_FOLDER, SPLITS, split_in
from lesion_agreement.data.discovery.rows import Row
from lesion_agreement.errors import UserError, some_of

_DECATHLON_FOLDER = re.compile(r"[\\/]images(T[rs])[\\/]")
_DECATHLON_SPLITS = {"Tr": "train", "Ts": "test"}


def settle_splits(rows: Sequence[Row]) -> None:
    """For rows whose split is what their own folders say."""
    _drop_lone_split(rows)
    _refuse_split_by_wrapper(rows)
    if not any(row.split for row in rows):
        _split_as_decathlon(rows)


def split_by_root(rows: Sequence[Row], roots: Sequence[Path]) -> None:
    """`train_set` beside `test_set` is a split, though either alone is just a name."""
    shared = len(os.path.commonpath(roots)) if roots else 0
    splits = {str(root): split_in(str(root)[shared:]) for root in roots}
    if len(set(splits.values()) - {""}) > 1:
        for row in rows:
            row.split = row.split or splits.get(row.root, "")


def _drop_lone_split(rows: Sequence[Row]) -> None:
    """A word that is in every path, as in `test_study/`, splits nothing, unless a challenge put it there."""
    in_a_split = {row.image or row.mask or row.image_id for row in rows if row.split}
    if (
        len(
            {
                row.split
                for row in rows
                if row.split or (row.image or row.mask or row.image_id) not in in_a_split
            }
        )
        == 1
    ):
        for row in rows:
            if row.layout != "manifest" and not CHALLENGE_FOLDER.search(row.image):
                row.split = ""


def _refuse_split_by_wrapper(rows: Sequence[Row]) -> None:
    """In `test_study/{train,other}`, only the name of the whole would make `other` test data."""
    rows = [row for row in rows if row.image and row.layout != "manifest"]
    if len({row.split for row in rows}) < 2 or len({row.root for row in rows}) > 1:
        return
    places = {row.image: path_parts(row.image.removeprefix(row.root))[1:-1] for row in rows}
    wrappers = os.path.commonprefix(list(places.values()))  # noqa: RUF071
    name = next(filter(split_in, reversed(wrappers)), "")
    if split_in(name) in ("", "train") or name.lower() in SPLITS or CHALLENGE_FOLDER.match(name):
        return
    inner = ["/".join(place[len(wrappers) :]) for place in places.values()]
    if unmarked := sorted({folder or "." for folder in inner if not any(map(split_in, folder.split("/")))}):
        raise UserError(
            f"{Path(rows[0].root, *wrappers)} holds folders named for splits, and also {some_of(unmarked)}, "
            f"which only the name {name!r} would make {split_in(name)} data. Put train, val or test in their "
            f"names, or rename {name!r} to leave them to the random split."
        )


def _split_as_decathlon(rows: Sequence[Row]) -> None:
    """`imagesTr` and `imagesTs`, as nnU-Net has them. Test images without masks split nothing."""
    found = [(row, match[1]) for row in rows if (match := _DECATHLON_FOLDER.search(row.image))]
    with_masks = [(row, mark) for row, mark in found if row.mask] or found
    if len({mark for _, mark in with_masks}) > 1:
        for row, mark in found:
            row.split = row.split if row.layout == "manifest" else _DECATHLON_SPLITS[mark]
