"""The plausible outlines beside a folder's predictions: `outlines/<id>_<k>.png`."""

import logging
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from lesion_agreement.data.prediction_folder import OUTLINES
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import match_key, scan

log = logging.getLogger(__name__)


def find_outlines(folder: Path, image_ids: Collection[str]) -> dict[str, list[str]]:
    """The paths by image id. Without any, each image's prediction is its one outline."""
    subfolders = [path for path in folder.iterdir() if path.name.lower() == OUTLINES and path.is_dir()]
    owners, found = {match_key(image_id): image_id for image_id in image_ids}, defaultdict(list)
    for file in (file for subfolder in subfolders for file in scan(subfolder).pictures):
        name, _, number = file.stem.rpartition("_")
        if number.isdigit() and match_key(name) in owners:
            found[owners[match_key(name)]].append(file.path)
    if not found:
        return {}
    most = max(map(len, found.values()))
    if lacking := [image_id for image_id in image_ids if len(found[image_id]) < most]:
        raise UserError(
            f"{subfolders[0]} must hold as many files <id>_<k>.png for each image, but has fewer than {most} "
            f"for {some_of(lacking)}. Write an empty mask where a model sees no lesion."
        )
    log.info("%s: the GED and the matched Jaccard are of its %d outlines an image.", folder, most)
    return found
