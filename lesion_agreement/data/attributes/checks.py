"""The check of attribute masks and superpixel maps: which cannot be read, and which are inverted."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lesion_agreement.data.attributes.files import ATTRIBUTES, FILE_COLUMNS, SUPERPIXELS
from lesion_agreement.data.attributes.superpixels import read_superpixels
from lesion_agreement.data.cache.digests import file_digests
from lesion_agreement.data.cache.shards import Record
from lesion_agreement.data.cache.store import Store, key_of
from lesion_agreement.data.checks import check_images
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.io.problems import Problem, report_problems
from lesion_agreement.pixels.polarity import APPEARANCE_FACTS, Appearance, masks_to_invert
from lesion_agreement.pixels.reading import MaskSource, read_mask


def check_attribute_files(
    table: pd.DataFrame, digests: Mapping[str, str], settings: DataSettings, cache_dir: Path
) -> tuple[list[Problem], set[str]]:
    """The bad files, and the masks to invert. `table` has an image's `path`, `split` and FILE_COLUMNS."""
    images = table["path"].tolist()
    geometries, _ = check_images(images, file_digests(images, cache_dir)[0], settings.size, cache_dir)
    files = [
        (kind, path, geometries[image], split)
        # Maps are decoded here only to be skipped; otherwise their reader refuses them.
        for kind in (FILE_COLUMNS if settings.skip_bad_files else ATTRIBUTES)
        for image, path, split in zip(images, table[kind], table["split"], strict=True)
        if path in digests and image in geometries
    ]

    def read(position: int) -> Record:
        kind, path, geometry, _ = files[position]
        if kind == SUPERPIXELS:
            read_superpixels(path, geometry.width, geometry.height)
            return Record(Appearance())
        source = MaskSource(path, geometry, stated_frame=settings.mask_orientation)
        return Record(read_mask(source).appearance)

    keys = [key_of(kind, digests[path], shape, settings.mask_orientation) for kind, path, shape, _ in files]
    store = Store(cache_dir, "sound-attribute-files", APPEARANCE_FACTS)
    found = store.fetch(keys, read, "Checking attribute masks")
    masks = pd.DataFrame(files, columns=["kind", "mask", "geometry", "split"])
    masks = masks.assign(**{name: found.facts[name] for name in Appearance._fields})
    masks = masks[masks["kind"] != SUPERPIXELS].drop(index=list(found.problems), errors="ignore")
    invert, refusals = masks_to_invert(masks, settings.lesion_color, sets=["split"], of_attributes=True)
    report_problems((), refusals, settings.skip_bad_files)
    return list(found.problems.values()), set(masks["mask"][invert])
