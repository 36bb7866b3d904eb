"""Codes that stand for images and masks in what is sent away.

A code is a digest of files' contents, which the recipient does not get. So it stays the same wherever the
files lie, and trying likely names leads nowhere.
"""

import re
from pathlib import PurePath

import pandas as pd

from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.store import key_of
from lesion_agreement.data.dataset import Dataset

IMAGE_CODE = re.compile(r"(?P<of_file>img-[0-9a-f]{10})(-\d+)?", re.I)


def image_codes(dataset: Dataset) -> dict[str, str]:
    """By id, the code of each readable image under the roots, whether or not the filters leave it.

    Further copies of one file get the endings `-2`, `-3` and so on.
    """
    paths = dataset.manifest.groupby("image_id")["image"].first()
    digests = dict(zip(dataset.images["path"], dataset.images["digest"], strict=True))
    digests |= file_digests((path for path in paths if path and path not in digests), dataset.cache_dir)[0]
    codes = paths.map(digests).dropna().map(lambda digest: f"img-{key_of(digest)[:10]}")
    copies = codes.groupby(codes).cumcount() + 1
    return {
        image_id: code if copy == 1 else f"{code}-{copy}"
        for image_id, code, copy in zip(codes.index, codes, copies, strict=True)
    }


def mask_codes(dataset: Dataset) -> list[tuple[str, str]]:
    """For each row of `masks` its code, and the one that a blind page wrote into version 1 of the table.

    Equal masks of an image differ by who drew them, and how.
    """
    masks = dataset.masks.assign(file=[PurePath(path).name for path in dataset.masks["path"]])
    present = _codes("mask", masks[["annotator", "tool", "skill", "digest"]], dataset)
    former = _codes("blind", masks[["image_id", "annotator", "digest", "file"]], dataset)
    return list(zip(present, former, strict=True))


def _codes(prefix: str, traits: pd.DataFrame, dataset: Dataset) -> list[str]:
    """A digest of each mask's traits, its image's file, and how many of that image's masks were alike."""
    keys = traits.assign(image=dataset.images["digest"].repeat(dataset.images["n_masks"]).to_numpy())
    keys["repeat"] = keys.groupby([dataset.masks["image_id"], *keys]).cumcount()
    return [f"{prefix}-{key_of(*key)[:8]}" for key in keys.to_numpy().tolist()]
