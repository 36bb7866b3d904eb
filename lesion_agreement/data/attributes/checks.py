"""Finds the attribute masks and superpixel maps that cannot be read, so that they can be left out."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lesion_agreement.data.attributes.files import FILE_COLUMNS, SUPERPIXELS
from lesion_agreement.data.attributes.superpixels import read_superpixels
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.shards import Record
from lesion_agreement.data.cache.store import Store, key_of
from lesion_agreement.data.checks import check_images
from lesion_agreement.data.pixels.reading import MaskSource, read_mask
from lesion_agreement.data.problems import Problem
from lesion_agreement.data.settings import DataSettings


def damaged_files(
    table: pd.DataFrame, digests: Mapping[str, str], settings: DataSettings, cache_dir: Path
) -> list[Problem]:
    """`table` has an image's `path` and its FILE_COLUMNS. A sound file is decoded only once."""
    images = table["path"].tolist()
    geometries, _ = check_images(images, file_digests(images, cache_dir)[0], settings.size, cache_dir)
    files = [
        (kind, path, geometries[image])
        for kind in FILE_COLUMNS
        for image, path in zip(images, table[kind], strict=True)
        if path in digests and image in geometries
    ]

    def read(position: int) -> Record:
        kind, path, geometry = files[position]
        if kind == SUPERPIXELS:
            read_superpixels(path, geometry.width, geometry.height)
        else:
            read_mask(MaskSource(path, geometry, fallback_frame=settings.mask_orientation))
        return Record(())

    keys = [
        key_of(kind, digests[path], geometry, settings.mask_orientation) for kind, path, geometry in files
    ]
    found = Store(cache_dir, "sound-attribute-files").fetch(keys, read, "Checking attribute masks")
    return list(found.problems.values())
