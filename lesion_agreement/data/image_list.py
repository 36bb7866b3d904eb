"""The images to predict on: a file, a manifest's, or a folder's without its masks and other pictures."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lesion_agreement.data.discovery.folder import without_other_pictures
from lesion_agreement.data.discovery.listing import TABLE_EXTENSIONS, Listing, id_of, match_key, scan
from lesion_agreement.data.discovery.manifest_file import MANIFEST_COLUMNS, is_manifest, read_manifest_file
from lesion_agreement.data.discovery.namesakes import are_copies
from lesion_agreement.data.discovery.photographs import masks_among
from lesion_agreement.data.manifest import load_manifest
from lesion_agreement.data.prediction_folder import is_extra
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.io.tables import peek_columns

log = logging.getLogger(__name__)

# Photographs in these formats are tried, so that each is reported and none is passed over in silence.
_UNUSUAL_EXTENSIONS = {"heic", "heif", "avif", "jfif", "jp2", "ppm", "dcm", "dng", "cr2", "cr3", "nef", "arw"}


def list_images(sources: Sequence[Path]) -> dict[str, str]:
    """Each image's path by its id. Copies count once; different images with one id are an error."""
    by_id: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for source in sources:
        for image_id, path in _images_in(Path(os.path.abspath(source.expanduser()))):  # noqa: PTH100
            by_id[match_key(image_id)].append((image_id, path))
    namesakes = ([path for _, path in named] for named in by_id.values() if len(named) > 1)
    if clashes := [" and ".join(paths[:2]) for paths in namesakes if not are_copies(*paths)]:
        raise UserError(
            f"Different images share a name, so their masks would too: {some_of(clashes)}. "
            "Rename them, or give each folder its own command and output_dir."
        )
    return dict(sorted(named[0] for named in by_id.values()))


def _images_in(source: Path) -> Iterable[tuple[str, str]]:
    if not source.exists():
        raise UserError(f"images={source} does not exist. Give a folder, an image or a manifest.")
    if source.is_dir():
        return _images_under(source)
    if source.suffix[1:].lower() in TABLE_EXTENSIONS:
        columns = peek_columns(source, MANIFEST_COLUMNS)
        if is_manifest({*columns, "mask"}) and not is_manifest(columns):  # of labels, or of images alone
            return [
                (row.image_id, row.image) for row in read_manifest_file(source, need_masks=False) if row.image
            ]
        return load_manifest([source]).query("image != ''")[["image_id", "image"]].itertuples(False, None)
    return [(id_of(str(source)), str(source))]


def _images_under(folder: Path) -> list[tuple[str, str]]:
    listing = scan(folder)
    pictures = without_other_pictures(Listing([f for f in listing.pictures if not is_extra(f.path)])).pictures
    masks = masks_among(pictures)
    if masks:
        names = some_of(sorted(os.path.relpath(mask, folder) for mask in masks), 2)
        log.info("%s: left out %d masks (%s)", folder, len(masks), names)
    images = [(id_of(file.path), file.path) for file in pictures if file.path not in masks]
    taken = {match_key(image_id) for image_id, _ in images}
    images += [
        (file.stem, file.path)
        for file in listing.others
        if file.extension in _UNUSUAL_EXTENSIONS and match_key(file.stem) not in taken
    ]
    if not images:
        raise UserError(f"images={folder} holds no images, masks apart. Found:\n{listing.describe()}")
    return images
