"""The images to predict on: a file, a manifest's, or a folder's without its masks and other pictures."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lesion_agreement.data.prediction_folder import is_extra
from lesion_agreement.data.settings import DataSettings
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.ingest.listing import TABLE_EXTENSIONS, id_of, match_key, scan_data
from lesion_agreement.ingest.namesakes import are_copies
from lesion_agreement.ingest.pictures.attribute_files import set_aside
from lesion_agreement.ingest.pictures.pairing import read_pictures
from lesion_agreement.ingest.search import Search
from lesion_agreement.ingest.tables.columns import KNOWN_COLUMNS, Columns
from lesion_agreement.ingest.tables.manifests import read_manifest
from lesion_agreement.io.tables import read_rows

# Photographs in these formats are tried, so that each is reported and none is passed over in silence.
_UNUSUAL_EXTENSIONS = {"heic", "heif", "avif", "jfif", "jp2", "ppm", "dcm", "dng", "cr2", "cr3", "nef", "arw"}


def list_images(sources: Sequence[Path]) -> dict[str, str]:
    """Each image's path by its id. Copies count once; different images with one id are an error."""
    by_id: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for source in sources:
        for image_id, path in _images_in(Path(os.path.abspath(source.expanduser()))):  # noqa: PTH100
            by_id[match_key(image_id)].append((image_id, path))
    same_name = ([path for _, path in named] for named in by_id.values() if len(named) > 1)
    if clashes := [" and ".join(paths[:2]) for paths in same_name if not are_copies(*paths)]:
        raise UserError(
            f"Different images share a name, so their masks would too: {some_of(clashes)}. "
            "Rename them, or give each folder its own command and output_dir."
        )
    return dict(sorted(named[0] for named in by_id.values()))


def _images_in(source: Path) -> Iterable[tuple[str, str]]:
    if not source.exists():
        raise UserError(f"images={source} does not exist. Give a folder, an image or a manifest.")
    search = Search(DataSettings(), "labels")
    if source.is_dir():
        return _images_under(source, search)
    if source.suffix[1:].lower() in TABLE_EXTENSIONS:
        columns = Columns.of(read_rows(source, KNOWN_COLUMNS), search)
        if not columns.first("image"):
            raise UserError(f"images={source} needs a column image, with paths from the table.")
        return [
            (row.image_id, row.image) for row in read_manifest(columns, source, search).values() if row.image
        ]
    return [(id_of(str(source)), str(source))]


def _images_under(folder: Path, search: Search) -> list[tuple[str, str]]:
    listing = scan_data(folder)
    pictures, _ = set_aside(
        [file for file in listing.pictures if not is_extra(file.path)], listing.wrappers(), search
    )
    images = [(row.image_id, row.image) for row in read_pictures(pictures, search)]
    search.log_passed_over()
    taken = {match_key(image_id) for image_id, _ in images}
    images += [
        (file.stem, file.path)
        for file in listing.others
        if file.extension in _UNUSUAL_EXTENSIONS and match_key(file.stem) not in taken
    ]
    if not images:
        raise UserError(f"images={folder} holds no images, masks apart. Found:\n{listing.describe()}")
    return images
